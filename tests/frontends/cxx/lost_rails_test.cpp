// RDMA rails that fail in the middle of traffic, on the strict provider.

#include <csignal>

#include "doubles/strict/control.hpp"
#include "other_process.hpp"
#include "pair.hpp"

namespace farside {
namespace {

class LostRail : public testing::Test {
  protected:
    static constexpr std::size_t bytes = 3 * large;

    void TearDown() override {
        for (const std::size_t nic : {0U, 1U}) strict::cut(nic, strict::Cut::none);
    }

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

TEST_F(LostRail, AStuckPeerCostsTheOthersNothing) {
    const Blob first_address = caller.address();
    const Blob data = noise(OtherProcess::region_bytes);
    const std::array<OtherProcess, 3> stuck;
    const Stream doomed = caller.new_stream();
    for (const OtherProcess& other : stuck) {
        const RemoteRegion far = need(need(caller.add_peer(other.address)).unpack(other.key));
        ASSERT_TRUE(ends(doomed.put(far, 0, data.data(), data.size())));
        other.signal(SIGSTOP);
        doomed.put(far, 0, data.data(), data.size());
    }
    round();
    const strict::Counts before = strict::counts();
    testing::internal::CaptureStderr();
    Status status;
    while (!HasFailure() && (status = doomed.flush({})).fault == Fault::timed_out) round();
    round();
    EXPECT_TRUE(is(status, Fault::unreachable, "may yet take effect"));
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    EXPECT_EQ(caller.address(), first_address);
    EXPECT_EQ(strict::counts().refused, before.refused) << "no other transfer has failed";
}

TEST_F(LostRail, APeerThatIsAddedAgainAtOnceRefusesWhatWasOnItsWay) {
    Peer first = need(caller.add_peer(owner.address()));
    const RemoteRegion before = need(first.unpack(region.key()));
    // Until both rails have answered, messages may change from one to the other.
    ASSERT_EQ(need(before.explain(bytes)).lanes.size(), 2);
    ASSERT_TRUE(ends(stream.atomic64(before, 0, AtomicOp::store, 1)));
    const std::size_t nic = need(before.explain(small)).lanes.at(0).starts_with("nic0") ? 0 : 1;
    strict::cut(nic, strict::Cut::delay);
    const Completion held = caller.new_stream().atomic64(before, 0, AtomicOp::store, 2);
    first.drop();
    const RemoteRegion after = need(need(caller.add_peer(owner.address())).unpack(region.key()));
    ASSERT_TRUE(ends(stream.atomic64(after, 0, AtomicOp::store, 3)));
    ASSERT_TRUE(ends(held, Fault::unreachable));
    strict::cut(nic, strict::Cut::none);
    for (int look = 0; look < 200; ++look) {
        std::uint64_t word = 0;
        ASSERT_TRUE(ends(stream.atomic64(after, 0, AtomicOp::load, 0, &word)));
        ASSERT_EQ(word, 3);
    }
}

TEST_F(LostRail, AnEndpointThatCannotConnectIsReplaced) {
    round();
    strict::jam_endpoints();
    round();
}

TEST_F(LostRail, ATransferThatNoEndpointTakesEndsThoughThePeerAnswers) {
    round();
    const Blob data = noise(bytes);
    strict::refuse_transfers(true);
    const Status status = stream.put(remote, 8, data.data(), bytes).wait(soon());
    strict::refuse_transfers(false);
    EXPECT_TRUE(is(status, Fault::unreachable, "has taken no data for it"));
}

// The packets of a write that has failed land later, unless their key has gone.
TEST_F(LostRail, AFailedWriteCannotLandOnNewerData) {
    round();
    const std::size_t before = strict::counts().refused;
    for (const Deadline end = soon(); strict::counts().refused == before &&
                                      std::chrono::steady_clock::now() < end && !HasFailure();) {
        round([] { strict::cut(0, strict::Cut::errors); });
        strict::cut(0, strict::Cut::none);
        round();
    }
    EXPECT_GT(strict::counts().refused, before);
}

INSTANTIATE_TEST_SUITE_P(, EachCut,
                         testing::Values(strict::Cut::errors, strict::Cut::delay,
                                         strict::Cut::silence));

}  // namespace
}  // namespace farside
