// Peers that come, go, stop and die, and memory that is replaced.

#include <sys/mman.h>

#include <csignal>

#include "other_process.hpp"
#include "pair.hpp"

namespace farside {
namespace {

TEST_P(Contract, APeerIsDroppedAndAddedAgain) {
    const Region region = make_region(large);
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large);
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), small)));
    for (int i = 0; i < 40; ++i) stream.put(remote, 0, data.data(), i % 2 == 0 ? large : small);
    peer.drop();
    EXPECT_THAT(stream.flush(soon()).fault, testing::AnyOf(Fault::none, Fault::unreachable));
    EXPECT_TRUE(is(stream.put(remote, 0, data.data(), small).wait(soon()), Fault::unreachable,
                   "was dropped"));
    EXPECT_TRUE(is(peer.unpack(region.key()).status(), Fault::unreachable));

    peer = need(initiator.add_peer(target.address()));
    EXPECT_TRUE(ends(stream.put(reach(region), 0, data.data(), large)));
    EXPECT_TRUE(same(contents(region), data));
}

TEST_F(Pair, AnOperationOutlivesEveryOtherHandle) {
    const Region region = need(target.allocate(large));
    const Blob data = noise(large);
    const Completion put = [&] {
        const Engine brief = need(Engine::open());
        return brief.new_stream().put(
            need(need(brief.add_peer(target.address())).unpack(region.key())), 0, data.data(),
            large);
    }();
    EXPECT_TRUE(ends(put));
    EXPECT_TRUE(same(contents(region), data));
}

TEST_F(Pair, AnEngineThatHasClosedIsUnreachable) {
    Blob memory(8);
    std::optional<Engine> brief = need(Engine::open());
    std::optional<Region> region = need(brief->register_memory(memory.data(), 8));
    const Blob address = brief->address();
    const Blob key = region->key();
    region.reset();
    brief.reset();
    const Engine caller = impatient_engine();
    const RemoteRegion remote = need(need(caller.add_peer(address)).unpack(key));
    EXPECT_TRUE(
        is(caller.new_stream().put(remote, 0, "x", 1).wait(soon()), Fault::unreachable, "peer"));
}

TEST_F(Pair, AWaitOnAStoppedPeerEndsAtItsDeadline) {
    const OtherProcess other;
    const RemoteRegion remote = need(need(initiator.add_peer(other.address)).unpack(other.key));
    const Blob data = noise(large);
    Blob back(large);
    stream.put(remote, 8, data.data(), large);
    stream.fence();
    stream.get(remote, 8, back.data(), large);
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(back, data));

    other.signal(SIGSTOP);
    std::uint64_t old = 1;
    const Completion add = stream.atomic64(remote, 0, AtomicOp::add, 5, &old);
    EXPECT_TRUE(is(add.wait(std::chrono::steady_clock::now() + 30ms), Fault::timed_out));
    EXPECT_TRUE(is(stream.flush({}), Fault::timed_out));
    EXPECT_FALSE(add.test());
    const Region region = need(target.allocate(8));
    EXPECT_TRUE(ends(initiator.new_stream().put(reach(region), 0, "x", 1))) << "others go on";
    other.signal(SIGCONT);
    EXPECT_TRUE(ends(add));
    EXPECT_EQ(old, 0);
}

TEST_F(Pair, DroppingADeadPeerEndsItsRequests) {
    const OtherProcess other;
    const Peer doomed = need(initiator.add_peer(other.address));
    const RemoteRegion remote = need(doomed.unpack(other.key));
    ASSERT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::add, 1)));
    other.signal(SIGKILL);
    for (int i = 0; i < 40; ++i) stream.atomic64(remote, 0, AtomicOp::add, 1);
    doomed.drop();
    EXPECT_TRUE(flushes(stream, Fault::unreachable));
    const Region region = need(target.allocate(8));
    EXPECT_TRUE(ends(stream.put(reach(region), 0, "x", 1)));
}

// It has begun to serve them, and wakes up after their owner has moved on.
TEST_F(Pair, ASilentPeersOperationsEndAndLeaveTheirBuffersAlone) {
    const OtherProcess other;
    const Engine caller = impatient_engine();
    const Stream doomed = caller.new_stream();
    const RemoteRegion remote = need(need(caller.add_peer(other.address)).unpack(other.key));
    const Region bystander = need(target.allocate(large));
    const RemoteRegion healthy =
        need(need(caller.add_peer(target.address())).unpack(bystander.key()));
    Blob source = noise(large);
    Blob back(large);
    ASSERT_TRUE(ends(doomed.put(remote, 8, source.data(), large)));
    other.signal(SIGSTOP);
    std::uint64_t old = 7;
    const Completion add = doomed.atomic64(remote, 0, AtomicOp::add, 1, &old);
    doomed.get(remote, 8, back.data(), large);
    doomed.put(remote, 8 + large, source.data(), large);
    while (!add.test())
        ASSERT_TRUE(ends(caller.new_stream().put(healthy, 0, source.data(), large)));
    EXPECT_TRUE(is(add.wait(soon()), Fault::unreachable, "did not answer"));
    EXPECT_THAT(doomed.flush(soon()).message,
                testing::ContainsRegex("^peer [0-9]+ did not answer"));

    std::ranges::fill(back, std::byte{1});
    std::ranges::fill(source, std::byte{2});
    other.signal(SIGCONT);
    const RemoteRegion again = need(need(caller.add_peer(other.address)).unpack(other.key));
    Blob written(large);
    ASSERT_TRUE(ends(doomed.get(again, 8 + large, written.data(), large)));
    ASSERT_TRUE(ends(doomed.put(healthy, 0, source.data(), large)));
    EXPECT_TRUE(same(back, Blob(large, std::byte{1})));
    EXPECT_EQ(old, 7);
    EXPECT_LT(std::ranges::count(written, std::byte{2}), large / 100) << "the source was read late";
}

TEST_F(Pair, APeerThatWasKilledIsAddedAgainWithNewKeys) {
    const Engine caller = impatient_engine();
    const Stream calls = caller.new_stream();
    const OtherProcess first;
    const RemoteRegion old = need(need(caller.add_peer(first.address)).unpack(first.key));
    ASSERT_TRUE(ends(calls.atomic64(old, 0, AtomicOp::add, 1)));
    first.signal(SIGKILL);
    const OtherProcess second;
    EXPECT_TRUE(
        is(calls.atomic64(old, 0, AtomicOp::add, 1).wait(soon()), Fault::unreachable, "peer"));

    const Peer restarted = need(caller.add_peer(second.address));
    EXPECT_TRUE(is(restarted.unpack(first.key).status(), Fault::invalid_argument, "is not from"));
    std::uint64_t found = 1;
    const RemoteRegion fresh = need(restarted.unpack(second.key));
    EXPECT_TRUE(ends(calls.atomic64(fresh, 0, AtomicOp::load, 0, &found)));
    EXPECT_EQ(found, 0);
}

TEST_F(Pair, ADeathOnThisHostIsNoticedUnasked) {
    if (on_network()) GTEST_SKIP() << "the network does not tell";
    const OtherProcess other;
    const RemoteRegion remote = need(need(initiator.add_peer(other.address)).unpack(other.key));
    ASSERT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::add, 1)));
    other.signal(SIGSTOP);
    const Completion pending = stream.atomic64(remote, 0, AtomicOp::add, 1);
    other.signal(SIGKILL);
    EXPECT_TRUE(ends(pending, Fault::unreachable));
}

TEST_F(Pair, APeerThatSleptThroughARecallCannotUseItsKey) {
    const OtherProcess other;
    const Engine owner = impatient_engine();
    Blob memory(large);
    std::optional<Region> region = need(owner.register_memory(memory.data(), large));
    const Blob key = region->key();
    ASSERT_EQ(other.fill(owner, key, std::byte{1}), Fault::none);
    other.signal(SIGSTOP);
    region.reset();
    other.signal(SIGCONT);
    EXPECT_EQ(other.fill(owner, key, std::byte{2}), Fault::revoked);
    EXPECT_TRUE(same(memory, Blob(large, std::byte{1})));
}

// A stale registration would reach the old pages.
TEST_F(Pair, NewPagesAtAnOldAddressAreRegisteredAnew) {
    const auto map_at = [](void* address) {
        return static_cast<std::byte*>(
            mmap(address, large, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE * (address != nullptr), -1, 0));
    };
    std::byte* const source = map_at(nullptr);
    std::byte* const destination = map_at(nullptr);
    std::vector<Region> regions;  // the old ones stay, and with them their registrations
    for (std::size_t round = 0; round < 3; ++round) {
        const Blob data = noise(large, round);
        std::ranges::copy(data, source);
        regions.push_back(need(target.register_memory(destination, large)));
        ASSERT_TRUE(ends(stream.put(reach(regions.back()), 0, source, large)));
        EXPECT_TRUE(same({destination, large}, data));
        for (std::byte* pages : {source, destination}) {
            munmap(pages, large);
            ASSERT_EQ(map_at(pages), pages);
        }
    }
    regions.clear();
    for (std::byte* pages : {source, destination}) munmap(pages, large);
}

}  // namespace
}  // namespace farside
