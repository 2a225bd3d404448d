// RDMA rails that fail in the middle of traffic, on the strict provider.

#include "pair.hpp"
#include "strict/control.hpp"

namespace farside {
namespace {

class LostRail : public testing::Test {
  protected:
    static constexpr std::size_t bytes = 3 * large;

    void TearDown() override { strict::cut(0, strict::Cut::none); }

    // Checks the whole region, where a late write would show. `midway` runs with the put under way.
    void round(const std::function<void()>& midway = [] {}) {
        const Blob data = noise(bytes, ++rounds_);
        Blob back(bytes);
        std::uint64_t old = 0;
        stream.put_signal(remote, 8, data.data(), bytes, remote, 0, AtomicOp::add, 1);
        stream.atomic64(remote, 0, AtomicOp::add, 1);
        midway();
        stream.fence();
        stream.get(remote, 8, back.data(), bytes);
        stream.atomic64(remote, 0, AtomicOp::add, 1, &old);
        ASSERT_TRUE(flushes(stream));
        ASSERT_EQ(old, (3 * rounds_) - 1);
        ASSERT_TRUE(same(back, data));
        ASSERT_TRUE(same({region.data() + 8, bytes}, data));
    }

    Engine caller = impatient_engine();
    Engine owner = impatient_engine();
    Region region = need(owner.allocate(8 + bytes));
    RemoteRegion remote = need(need(caller.add_peer(owner.address())).unpack(region.key()));
    Stream stream = caller.new_stream();

  private:
    std::size_t rounds_ = 0;
};

class EachCut : public LostRail, public testing::WithParamInterface<strict::Cut> {};

TEST_P(EachCut, TrafficMovesWithOneWarningAndComesBack) {
    if (GetParam() != strict::Cut::errors && !endpoints_can_be_replaced())
        GTEST_SKIP() << why_not_replaced;
    ASSERT_EQ(need(remote.explain(bytes)).lanes.size(), 2);
    testing::internal::CaptureStderr();
    round([] { strict::cut(0, GetParam()); });
    // A rail with errors still delivers some packets, so it may be back for a moment.
    bool avoided = false;
    const Deadline earliest = std::chrono::steady_clock::now() + 1s;
    for (const Deadline end = soon();
         std::chrono::steady_clock::now() < (avoided ? earliest : end) && !HasFailure();) {
        round();
        const Path path = need(remote.explain(bytes));
        avoided = avoided || std::ranges::count(path.lanes, "nic0 -> nic0") == 0;
    }
    EXPECT_TRUE(avoided);
    strict::cut(0, strict::Cut::none);
    const std::size_t before = strict::counts().transfers[0];
    for (const Deadline end = soon(); strict::counts().transfers[0] < before + 50 &&
                                      std::chrono::steady_clock::now() < end && !HasFailure();) {
        round();
    }
    EXPECT_GE(strict::counts().transfers[0], before + 50);
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::MatchesRegex("farside: warning: [^\n]* over nic0 -> nic0; [^\n]*\n"));
}

TEST_F(LostRail, OneLostTransferIsFoundAmongOthersThatArrive) {
    if (!endpoints_can_be_replaced()) GTEST_SKIP() << why_not_replaced;
    const Region other = need(owner.allocate(large));
    const RemoteRegion far = need(need(caller.add_peer(owner.address())).unpack(other.key()));
    const Blob data = noise(large);
    ASSERT_EQ(need(far.explain(large)).lanes.size(), 2);
    const Stream busy = caller.new_stream();
    strict::cut(0, strict::Cut::silence);
    const Completion lost = caller.new_stream().put(far, 0, data.data(), large);
    ASSERT_TRUE(is(lost.wait(std::chrono::steady_clock::now() + 30ms), Fault::timed_out));
    strict::cut(0, strict::Cut::none);
    for (const Deadline end = soon(); !lost.test() && std::chrono::steady_clock::now() < end;)
        busy.put(far, 0, data.data(), large).wait(std::chrono::steady_clock::now() + 5ms).ok();
    EXPECT_TRUE(is(lost.wait({}), Fault::none));
    EXPECT_TRUE(flushes(busy));
    EXPECT_TRUE(same(contents(other), data));
}

TEST_F(LostRail, AQueueThatLostPeersHaveFilledIsCleared) {
    if (!endpoints_can_be_replaced()) GTEST_SKIP() << why_not_replaced;
    const Blob first_address = caller.address();
    std::vector<Region> regions;
    std::vector<RemoteRegion> doomed;
    for (int i = 0; i < 5; ++i) {
        const Engine engine = need(Engine::open());
        regions.push_back(need(engine.allocate(8)));
        doomed.push_back(
            need(need(caller.add_peer(engine.address())).unpack(regions.back().key())));
        ASSERT_TRUE(doomed.back().explain(8).ok());
    }
    strict::cut(0, strict::Cut::delay);
    for (std::size_t i = 0; i < 50; ++i) caller.new_stream().put(doomed[i % 5], 0, "x", 1);
    for (const Deadline end = soon();
         caller.address() == first_address && std::chrono::steady_clock::now() < end;)
        round();
    EXPECT_NE(caller.address(), first_address);
}

INSTANTIATE_TEST_SUITE_P(, EachCut,
                         testing::Values(strict::Cut::errors, strict::Cut::delay,
                                         strict::Cut::silence));

}  // namespace
}  // namespace farside
