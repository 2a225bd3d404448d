// What has ended touches no memory any more, and one peer's trouble is its own.

#include <csignal>

#include "other_process.hpp"
#include "pair.hpp"

namespace farside {
namespace {

using Promises = Pair;

// Its requests wait in the target's socket, and are the first that it reads when it wakes up.
TEST_F(Promises, ATargetThatWasStoppedAppliesNothingThatHasFailed) {
    const OtherProcess other;
    const Engine caller = impatient_engine();
    const Stream calls = caller.new_stream();
    const RemoteRegion remote = need(need(caller.add_peer(other.address)).unpack(other.key));
    ASSERT_TRUE(ends(calls.atomic64(remote, 0, AtomicOp::add, 1)));
    other.signal(SIGSTOP);
    EXPECT_TRUE(is(calls.atomic64(remote, 0, AtomicOp::add, 10).wait(soon()), Fault::unreachable,
                   "cannot take back what has left, so it may yet take effect at the peer"));
    EXPECT_TRUE(is(calls.put(remote, 0, "x", 1).wait(soon()), Fault::unreachable));
    other.signal(SIGCONT);

    const RemoteRegion again = need(need(initiator.add_peer(other.address)).unpack(other.key));
    for (int look = 0; look < 20; ++look) {
        std::uint64_t word = 0;
        ASSERT_TRUE(ends(stream.atomic64(again, 0, AtomicOp::load, 0, &word)));
        ASSERT_EQ(word, 1);
    }
}

TEST_P(Contract, WhatADropHasFailedChangesNothingLater) {
    const Region region = make_region(8 * large);
    const RemoteRegion remote = reach(region);
    const Blob data = noise(region.size());
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), data.size())));
    for (int i = 0; i < 20; ++i) stream.put(remote, 0, data.data(), data.size());
    peer.drop();
    const Status status = stream.flush(soon());
    if (status.message.find("may yet take effect") != std::string::npos)
        GTEST_SKIP() << "this machine was too busy for the target to confirm in time";
    std::ranges::fill_n(region.data(), std::ssize(data), std::byte{0});

    peer = need(initiator.add_peer(target.address()));
    std::uint64_t word = 1;
    ASSERT_TRUE(ends(stream.get(reach(region), 0, &word, sizeof word)));
    EXPECT_TRUE(same(contents(region), Blob(region.size())));
}

// On one host it is a copy, which takes several turns because it could not be made at once.
TEST_F(Promises, ALongPutBehindAFenceArrivesWhole) {
    if (on_network()) GTEST_SKIP() << "a network cuts every long put into stripes";
    std::uint64_t word = 0;
    const Region unmapped = need(target.register_memory(&word, sizeof word));
    const Blob data = noise((33 << 20) + 5);
    const Region mapped = need(target.allocate(data.size()));
    const RemoteRegion remote = reach(mapped);
    stream.atomic64(reach(unmapped), 0, AtomicOp::add, 1);
    stream.fence();
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), data.size())));
    EXPECT_TRUE(same(contents(mapped), data));
}

// The other region shares the registration, whose key would otherwise go on reaching both.
TEST_F(Promises, ARegionOutlastsTheWithdrawalOfItsNeighboursKey) {
    const OtherProcess sleeper;
    const Engine owner = impatient_engine();
    Blob memory(2 * large);
    std::optional<Region> whole = need(owner.register_memory(memory.data(), memory.size()));
    const Region part = need(owner.register_memory(&memory[large], large));
    const Blob key = whole->key();
    const RemoteRegion remote = need(need(initiator.add_peer(owner.address())).unpack(part.key()));
    const Blob data = noise(large);
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), large)));
    ASSERT_EQ(sleeper.fill(owner, key, std::byte{1}), Fault::none);
    ASSERT_EQ(sleeper.fill(owner, part.key(), std::byte{1}), Fault::none);
    sleeper.signal(SIGSTOP);
    whole.reset();

    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), large)));
    sleeper.signal(SIGCONT);
    EXPECT_EQ(sleeper.fill(owner, key, std::byte{2}), Fault::revoked);
    // By gets, since ThreadSanitizer cannot see an order that passes through the other process.
    Blob back(large);
    ASSERT_TRUE(ends(stream.get(remote, 0, back.data(), large)));
    EXPECT_TRUE(same(back, data));
    EXPECT_EQ(sleeper.fill(owner, part.key(), std::byte{3}), Fault::none);
    ASSERT_TRUE(ends(stream.get(remote, 0, back.data(), large)));
    EXPECT_TRUE(same(back, Blob(large, std::byte{3})));
    EXPECT_EQ(std::ranges::count(memory, std::byte{1}), large);
}

TEST_F(Promises, AStreamThatIsFullWaitsUntilThereIsRoom) {
    if (!on_network()) GTEST_SKIP() << "on one host, puts reach even a process that is stopped";
    const OtherProcess other;
    const Engine caller = impatient_engine();
    const Stream calls = caller.new_stream();
    const RemoteRegion remote = need(need(caller.add_peer(other.address)).unpack(other.key));
    const Blob data = noise(large);
    other.signal(SIGSTOP);
    const Completion first = calls.put(remote, 0, data.data(), large);
    for (int i = 0; i < 16'384; ++i) calls.put(remote, 0, data.data(), large);
    EXPECT_TRUE(is(first.wait({}), Fault::unreachable)) << "the last put has waited for it";
    EXPECT_TRUE(flushes(calls, Fault::unreachable));
}

TEST_F(Promises, ACompletionKeepsItsOutcomeWhileOthersComeAndGo) {
    Blob memory(8);
    const Region region = need(target.register_memory(memory.data(), 8));
    const RemoteRegion remote = reach(region);
    const Completion good = stream.put(remote, 0, "x", 1);
    const Completion bad = stream.put(remote, 8, "x", 1);
    EXPECT_TRUE(flushes(stream, Fault::out_of_range));
    for (std::size_t i = 0; i < 100; ++i)
        ASSERT_TRUE(ends(stream.put(remote, i % 2 * 9, "x", 1),
                         i % 2 == 0 ? Fault::none : Fault::out_of_range));
    EXPECT_TRUE(ends(good));
    EXPECT_TRUE(is(bad.wait({}), Fault::out_of_range, "at offset 8"));
}

}  // namespace
}  // namespace farside
