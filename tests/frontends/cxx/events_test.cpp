// Options, notifications, events and cancelling.

#include <fmt/format.h>
#include <poll.h>

#include <csignal>

#include "other_process.hpp"
#include "pair.hpp"

namespace farside {
namespace {

bool is_readable(const Result<int>& descriptor, int milliseconds = 0) {
    pollfd wanted{descriptor.value(), POLLIN, 0};
    return poll(&wanted, 1, milliseconds) == 1;
}

Event next_event(const Engine& engine, EventKinds kinds = EventKinds::all) {
    const std::vector<Event> events = engine.take_events(kinds, soon());
    EXPECT_EQ(events.size(), 1);
    return events.at(0);
}

TEST(Options, OverrideTheEnvironmentForOneEngine) {
    EXPECT_EQ(fmt::format("{}.{}.{}", FARSIDE_VERSION_NUMBER / 10000, FARSIDE_VERSION_MINOR,
                          FARSIDE_VERSION_PATCH),
              FARSIDE_VERSION);
    const Engine on_tcp = need(Engine::open({.transport = "tcp", .rails = "lo"}));
    const Engine in_memory = need(Engine::open({.transport = "shm"}));
    EXPECT_TRUE(is(on_tcp.add_peer(in_memory.address()).status(), Fault::unreachable, "no rail"));
    EXPECT_TRUE(is(Engine::open({.timeout = 1ms}).status(), Fault::invalid_argument,
                   "FARSIDE_TIMEOUT=\"0.001\""));
    EXPECT_TRUE(
        is(Engine::open({.settings = {"rails"}}).status(), Fault::invalid_argument, "NAME=value"));
}

using Events = Pair;

TEST_F(Events, NotificationsComeOnceAndInOrderWithTheirSender) {
    EXPECT_EQ(peer.id(), target.id());
    EXPECT_NE(initiator.id(), target.id());
    const std::vector texts{Blob(), noise(small), noise(large), noise(1)};
    for (const Blob& text : texts) stream.notify(peer, text);
    ASSERT_TRUE(flushes(stream));
    const std::vector<Event> events = target.take_events();
    ASSERT_EQ(events.size(), texts.size());
    for (std::size_t i = 0; i < texts.size(); ++i) {
        EXPECT_EQ(events[i].kind, EventKinds::notification);
        EXPECT_EQ(events[i].peer, initiator.id());
        EXPECT_TRUE(same(events[i].bytes, texts[i]));
    }
    EXPECT_TRUE(target.take_events().empty());
    EXPECT_TRUE(is(stream.notify(peer, Blob((16 << 20) + 1)).wait(soon()), Fault::invalid_argument,
                   "16 MiB"));
}

TEST_P(Contract, ANotificationFollowsItsData) {
    const Blob text = noise(5);
    for (const std::size_t bytes : {small, 10 * large}) {
        const Region region = make_region(bytes);
        Blob data = noise(bytes);
        Blob back(bytes);
        const Completion put =
            stream.put(reach(region), std::array{Piece{data.data(), 0, bytes}}, text);
        EXPECT_EQ(next_event(target).bytes, text);
        EXPECT_TRUE(same(contents(region), data));
        EXPECT_TRUE(ends(put));
        const Completion get =
            stream.get(reach(region), std::array{Piece{back.data(), 0, bytes}}, text);
        EXPECT_EQ(next_event(target).bytes, text);
        EXPECT_TRUE(same(back, data));
        EXPECT_TRUE(ends(get));
    }
}

TEST_P(Contract, AFailedTransferDoesNotNotify) {
    Blob data(large);
    const RemoteRegion gone = reach(make_region(large));
    for (const std::size_t bytes : {small, large})
        EXPECT_TRUE(
            ends(stream.put(gone, std::array{Piece{data.data(), 0, bytes}}, {}), Fault::revoked));
    EXPECT_TRUE(target.take_events().empty());
}

TEST_F(Events, ASenderIsToldWhenItsTargetDoesNotRead) {
    const Engine deaf = need(Engine::open({.settings = {"FARSIDE_UNREAD_LIMIT=10k"}}));
    const Peer to = need(initiator.add_peer(deaf.address()));
    const Blob text = noise(3000);
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(ends(stream.notify(to, text)));
    EXPECT_TRUE(
        is(stream.notify(to, text).wait(soon()), Fault::no_resources, "FARSIDE_UNREAD_LIMIT"));
    EXPECT_EQ(deaf.take_events().size(), 3);
    EXPECT_TRUE(ends(stream.notify(to, text)));
}

TEST_F(Events, ADescriptorIsReadableWhileItsKindsAreThere) {
    const Result<int> any = target.event_descriptor();
    const Result<int> completions = target.event_descriptor(EventKinds::completion);
    EXPECT_FALSE(is_readable(any));
    stream.notify(peer, {});
    EXPECT_TRUE(is_readable(any, 60'000));
    EXPECT_FALSE(is_readable(completions));
    EXPECT_TRUE(target.take_events(EventKinds::completion | EventKinds::lost_peer).empty());
    EXPECT_TRUE(is_readable(any));
    EXPECT_EQ(target.take_events().size(), 1);
    EXPECT_FALSE(is_readable(any));
}

TEST_P(Contract, AWatchedOperationEndsWithNobodyWaiting) {
    const Region region = make_region(large);
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large + 1);
    for (const std::size_t bytes : {small, large, large + 1}) {
        const Completion put = stream.put(remote, 0, data.data(), bytes);
        put.watch(bytes);
        ASSERT_TRUE(is_readable(initiator.event_descriptor(), 60'000));
        const Event event = next_event(initiator);
        EXPECT_EQ(event.kind, EventKinds::completion);
        EXPECT_EQ(event.tag, bytes);
        EXPECT_TRUE(is(event.status, bytes <= large ? Fault::none : Fault::out_of_range));
        EXPECT_TRUE(put.test());
    }
}

TEST_F(Events, AWatchedPeerIsMissedWhileIdle) {
    const OtherProcess other;
    const Engine engine = impatient_engine();
    const Peer watched = need(engine.add_peer(other.address));
    ASSERT_TRUE(ends(engine.new_stream().notify(watched, {})));
    watched.watch();
    other.signal(SIGKILL);
    const Event event = next_event(engine);
    EXPECT_EQ(event.kind, EventKinds::lost_peer);
    EXPECT_EQ(event.peer, watched.id());
    EXPECT_TRUE(is(event.status, Fault::unreachable));
}

using Cancelling = Pair;

TEST_F(Cancelling, WhatHasNotLeftEndsThoughItsPeerIsStopped) {
    const OtherProcess other;
    const RemoteRegion remote = need(need(initiator.add_peer(other.address)).unpack(other.key));
    other.signal(SIGSTOP);
    Blob data = noise(large);
    const Completion ahead = stream.put(remote, large, data.data(), large);
    const Completion doomed = stream.put(remote, 0, data.data(), large);
    doomed.cancel();
    EXPECT_TRUE(doomed.test());
    EXPECT_TRUE(ends(doomed, Fault::cancelled));
    other.signal(SIGCONT);
    EXPECT_TRUE(ends(ahead));
    ahead.cancel();
    EXPECT_TRUE(ends(ahead)) << "it was too late";
    ASSERT_TRUE(ends(stream.get(remote, 0, data.data(), large)));
    EXPECT_TRUE(same(data, Blob(large)));
}

TEST_P(Contract, ACancelledTransferLeavesItsPagesAloneAndDoesNotNotify) {
    const std::size_t bytes = 20 * large;
    const Region region = make_region(bytes);
    const RemoteRegion remote = reach(region);
    ASSERT_TRUE(remote.explain(bytes).ok());
    Blob data = noise(bytes);
    const std::array whole{Piece{data.data(), 0, bytes}};
    for (const bool write : {true, false}) {
        const Completion transfer =
            write ? stream.put(remote, whole, {}) : stream.get(remote, whole, {});
        transfer.cancel();
        const Status status = transfer.wait(soon());
        EXPECT_TRUE(status.ok() || is(status, Fault::cancelled));
        std::ranges::fill(data, std::byte{1});
        std::fill_n(region.data(), bytes, std::byte{2});
        ASSERT_TRUE(ends(stream.notify(peer, {})));
        EXPECT_EQ(target.take_events().size(), status.ok() ? 2 : 1);
        EXPECT_TRUE(same(data, Blob(bytes, std::byte{1})));
        EXPECT_TRUE(same(contents(region), Blob(bytes, std::byte{2})));
    }
}

}  // namespace
}  // namespace farside
