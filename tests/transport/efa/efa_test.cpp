// What the emulated device can show with two NICs: signals, faults, and what an engine costs.

#include "base/bytes.hpp"
#include "fixture.hpp"
#include "frontends/cxx/other_process.hpp"

namespace farside {
namespace {

class Efa : public OnEfa {
  protected:
    static void SetUpTestSuite() { engines() = {impatient_engine(), impatient_engine()}; }

    void SetUp() override {
        ASSERT_EQ(need(remote.explain(large)).lanes.size(), 2);
        ASSERT_TRUE(ends(stream.put(remote, 8, Blob(large).data(), large)));
    }

    Completion put_and_add_one() {
        return stream.put_signal(remote, 8, data.data(), large, remote, 0, AtomicOp::add, 1);
    }
    std::uint64_t signal() const {
        return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(region.data())).load();
    }
    testing::AssertionResult has_arrived() const { return same({region.data() + 8, large}, data); }

    const Blob data = noise(large);
    const Region region = need(target.allocate(8 + large));
    const RemoteRegion remote = reach(region);
};

TEST_F(Efa, ASignalDoesNotWaitForTheWritesToComplete) {
    control([](efa::Controls& device) { device.holds_write_completions = true; });
    const Completion put = put_and_add_one();
    ASSERT_TRUE(comes_true([&] { return signal() == 1; }));
    EXPECT_TRUE(has_arrived());
    EXPECT_FALSE(put.test());
    control([](efa::Controls& device) { device.holds_write_completions = false; });
    EXPECT_TRUE(ends(put));
}

TEST_F(Efa, NorDoesANotification) {
    control([](efa::Controls& device) { device.holds_write_completions = true; });
    const Piece all{const_cast<std::byte*>(data.data()), 8, large};
    const Completion put = stream.put(remote, std::span(&all, 1), noise(small));
    const std::vector<Event> events = target.take_events(EventKinds::notification, soon());
    ASSERT_EQ(events.size(), 1);
    EXPECT_TRUE(same(events[0].bytes, noise(small)));
    EXPECT_TRUE(has_arrived());
    EXPECT_FALSE(put.test());
    control([](efa::Controls& device) { device.holds_write_completions = false; });
    EXPECT_TRUE(ends(put));
}

TEST_F(Efa, ASignalThatArrivesFirstWaitsForItsData) {
    control([](efa::Controls& device) { device.holds_writes = true; });
    const std::size_t sends = efa::total(efa::counts().sends);
    const Completion put = put_and_add_one();
    ASSERT_TRUE(comes_true([&] { return efa::total(efa::counts().sends) > sends; }));
    EXPECT_TRUE(is(put.wait(std::chrono::steady_clock::now() + 50ms), Fault::timed_out));
    EXPECT_EQ(signal(), 0);
    control([](efa::Controls& device) { device.holds_writes = false; });
    EXPECT_TRUE(ends(put));
    EXPECT_EQ(signal(), 1);
    EXPECT_TRUE(has_arrived());
}

TEST_F(Efa, ASignalComesOnceThoughImmediateDataIsLost) {
    control([](efa::Controls& device) { device.lost_immediate = 1; });
    for (std::uint64_t round = 1; round <= 2; ++round) {
        ASSERT_TRUE(ends(put_and_add_one()));
        EXPECT_EQ(signal(), round);
        EXPECT_TRUE(has_arrived());
    }
    EXPECT_EQ(efa::controls().lost_immediate, 0);
}

TEST_F(Efa, ASignalComesOnceThoughACompletionIsLost) {
    control([](efa::Controls& device) { device.lost_write_completion = 1; });
    ASSERT_TRUE(ends(put_and_add_one()));
    EXPECT_EQ(signal(), 1);
    EXPECT_TRUE(has_arrived());
    EXPECT_EQ(efa::controls().lost_write_completion, 0);
}

TEST_F(Efa, ALostPeerIsAnError) {
    const Engine caller = impatient_engine();
    const OtherProcess other;
    const RemoteRegion far = need(need(caller.add_peer(other.address)).unpack(other.key));
    const Stream doomed = caller.new_stream();
    ASSERT_TRUE(ends(doomed.put(far, 0, data.data(), large)));
    control([&](efa::Controls& device) { device.lost_peer = other.pid(); });
    EXPECT_TRUE(ends(doomed.put(far, 0, data.data(), large), Fault::unreachable));
}

TEST_F(Efa, APeerIsReachedAgainAfterMessagesToItHaveFailed) {
    control([](efa::Controls& device) { device.nics.fill({.cut = efa::Cut::errors}); });
    const Completion add = stream.atomic64(remote, 0, AtomicOp::add, 1);
    ASSERT_TRUE(
        is(add.wait(std::chrono::steady_clock::now() + (impatience() / 5)), Fault::timed_out));
    control([](efa::Controls& device) { device.nics.fill({}); });
    EXPECT_TRUE(ends(add));
    EXPECT_TRUE(ends(put_and_add_one()));
    EXPECT_EQ(signal(), 2);
}

// The provider's own cache would watch them too, and a range can have only one userfaultfd.
TEST_F(Efa, ALocalBufferIsRegisteredOnlyByUs) {
    const os::Mapping buffer = os::Mapping::try_allocate(align_up(large, os::page_size()));
    const auto put_many = [&] {
        const std::size_t before = registrations();
        for (int i = 0; i < 20; ++i) EXPECT_TRUE(ends(stream.put(remote, 8, buffer.data(), large)));
        return registrations() - before;
    };
    testing::internal::CaptureStderr();
    EXPECT_LT(put_many(), 10);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Efa, AFailureHasTheProvidersOwnWords) {
    const Engine caller = impatient_engine();
    const RemoteRegion far = need(need(caller.add_peer(target.address())).unpack(region.key()));
    const Stream doomed = caller.new_stream();
    ASSERT_TRUE(ends(doomed.put(far, 8, data.data(), large)));
    control([](efa::Controls& device) { device.nics.fill({.cut = efa::Cut::errors}); });
    EXPECT_TRUE(is(doomed.put(far, 8, data.data(), large).wait(soon()), Fault::unreachable,
                   "Unresponsive re"));
}

TEST_F(Efa, AFailedRegistrationLeavesNothing) {
    const Engine fresh = need(Engine::open());
    const std::size_t before = efa::total(efa::counts().pinned_bytes);
    control([](efa::Controls& device) { device.failing_registration = 2; });
    EXPECT_TRUE(is(fresh.allocate(large).status(), Fault::no_resources, "cannot register"));
    EXPECT_LE(efa::total(efa::counts().pinned_bytes), before);
}

TEST_F(Efa, AFloodFindsReceivesPosted) {
    const std::size_t before = efa::counts().not_ready;
    std::vector<Stream> streams;
    for (int i = 0; i < 200; ++i)
        streams.emplace_back(initiator.new_stream()).atomic64(remote, 0, AtomicOp::add, 1);
    for (const Stream& each : streams) ASSERT_TRUE(flushes(each));
    EXPECT_EQ(signal(), streams.size());
    EXPECT_EQ(efa::counts().not_ready, before);
}

TEST_F(Efa, AnEngineWithAPeerPinsLittle) {
    const std::size_t before = efa::counts().pinned_bytes[0];
    const Engine fresh = need(Engine::open());
    const RemoteRegion far = need(need(fresh.add_peer(target.address())).unpack(region.key()));
    ASSERT_TRUE(ends(fresh.new_stream().put(far, 8, data.data(), large)));
    EXPECT_LT(efa::counts().pinned_bytes[0] - before, 24 << 20);
}

TEST_F(Efa, GpuMemoryThatNoNicTakesIsCopiedWithOneWarning) {
    control([](efa::Controls& device) { device.takes_gpu_memory = false; });
    const Engine owner = need(Engine::open());
    testing::internal::CaptureStderr();
    const OnGpu first(owner, 0, Blob(large));
    const OnGpu second(owner, 0, Blob(large));
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::MatchesRegex("farside: warning: [^\n]*GPU memory is copied through the "
                                      "host[^\n]*nvidia-peermem\n"));
    const Peer far = need(initiator.add_peer(owner.address()));
    ASSERT_TRUE(ends(stream.put(need(far.unpack(second.region.key())), 0, data.data(), large)));
    EXPECT_TRUE(same(second.contents(), data));
}

}  // namespace
}  // namespace farside
