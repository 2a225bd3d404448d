// Mistakes, lost peers and untidy endings.

#include <algorithm>
#include <csignal>

#include "echo.hpp"
#include "pipe.hpp"

namespace harness {
namespace {

TEST(Failures, InitFailsWithoutARail) {
    EXPECT_TRUE(fails(
        [] {
            start_plugin({{"FARSIDE_TRANSPORT", "ofi"}, {"FARSIDE_LIBFABRIC", "/no/such/library"}});
        },
        system_error, "/no/such/library"));
    EXPECT_TRUE(fails([] { start_plugin({{"FARSIDE_RAILS", "no-such-rail"}}); }, invalid_argument,
                      "FARSIDE_RAILS"));
    EXPECT_TRUE(fails([] { start_plugin({{"FARSIDE_TRANSPORT", "shm"}}); }, system_error, "unset"));
    EXPECT_TRUE(
        fails([] { start_plugin({{"FARSIDE_TIMEOUT", "%n%s"}}); }, invalid_argument, "%n%s"));
}

TEST(Failures, AnUnsafeProtocolGetsAWarning) {
    for (const auto& [setting, safe] : {std::pair("^LL128", true),
                                        {"Simple,LL", true},
                                        {"^LL", false},
                                        {"ll128", false},
                                        {"allreduce:Simple", false},
                                        {"^LL128;allreduce:LL128", false},
                                        {"LL,Simple;allreduce:^LL", false},
                                        {"Simple;allreduce:^LL128", true},
                                        {"Simple;", true}}) {
        take_log();
        start_plugin({{"NCCL_PROTO", setting}});
        const auto warns = [](const std::string& line) {
            return line.find("allows LL128") != std::string::npos;
        };
        EXPECT_EQ(std::ranges::count_if(take_log(), warns), safe ? 0 : 1) << setting;
    }
}

TEST(Failures, AnEmptyProtocolCountsAsUnset) {
    take_log();
    start_plugin({{"NCCL_PROTO", ""}});
    EXPECT_THAT(take_log(), testing::Contains(testing::HasSubstr("setting NCCL_PROTO=^LL128")));
}

TEST(Failures, BadArgumentsAreNamedAndChangeNothing) {
    Pipe pipe;
    const Net& near = pipe.near;
    const Net& far = pipe.far;
    Handle handle{};
    Blob other(small);
    const std::vector<std::pair<std::function<void()>, std::string>> mistakes{
        {[&] { near.properties(99); }, "getProperties: there is no device 99"},
        {[&] { near.listen(handle, -1); }, "listen: there is no device -1"},
        {[&] { near.fuse({}); }, "makeVDevice: a device has 1 to 8 members, not 0"},
        {[&] { near.fuse({0, 77}); }, "no physical device 77"},
        {[&] { near.accept(nullptr); }, "is null"},
        {[&] { near.add_memory(pipe.sender, other, 8); }, "regMr: 8 is neither"},
        {[&] { near.remove_memory(pipe.sender, &other); }, "not registered"},
        {[&] { near.send(pipe.sender, {other}); }, "isend: that memory is not registered"},
        {[&] { near.send(pipe.sender, {other, pipe.source_memory}); }, "is not within"},
        {[&] { far.send(pipe.receiver, pipe.into(1)); }, "goes the other way"},
        {[&] { far.receive(pipe.receiver, {}); }, "irecv: a receive has 1 to 8 buffers, not 0"},
        {[&] { far.receive(pipe.receiver, std::vector(9, pipe.into(1))); }, "not 9"},
        {[&] { pipe.receive({pipe.into(1), {other, pipe.sink_memory}}); }, "is not within"}};
    for (const auto& [mistake, text] : mistakes)
        EXPECT_TRUE(fails(mistake, invalid_argument, text));
    EXPECT_TRUE(pipe.carries(large));
    void* const request = pipe.send(pipe.from(1));
    pipe.finish_send(request);
    EXPECT_TRUE(fails([&] { near.test(request); }, invalid_argument, "completed already"));
}

TEST(Failures, ADamagedOrStaleHandleIsRefused) {
    const Net near(shared_plugins()[0], 12);
    const Net far(shared_plugins()[1], 12);
    Handle handle{};
    const auto connect = [&] { retry([&] { return near.connect(handle); }); };
    EXPECT_TRUE(fails(connect, invalid_usage, "connection handle"));
    far.close_listener(far.listen(handle));
    handle[40] = ~handle[40];
    EXPECT_TRUE(fails(connect, invalid_usage, "connection handle"));
    handle[40] = ~handle[40];
    EXPECT_TRUE(fails(connect, remote_error, "has closed its listener"));
}

TEST(Failures, ASendLargerThanItsReceiveFailsAndWritesNothing) {
    for (const auto& [bytes, early] : {std::pair(small, true), {small, false}, {large, false}}) {
        Pipe pipe;
        if (early) pipe.finish_send(pipe.send(pipe.from(bytes)));
        void* const receiving = pipe.receive({pipe.into(bytes - 1)});
        if (!early) pipe.send(pipe.from(bytes));
        EXPECT_TRUE(fails([&] { pipe.finish_receive(receiving); }, invalid_usage,
                          "larger than its receive"));
        EXPECT_TRUE(fails([&] { pipe.finish_send(pipe.send(pipe.from(large))); }, invalid_usage,
                          "larger than its receive"));
        EXPECT_TRUE(same(pipe.sink, Blob(Pipe::room)));
    }
}

TEST(Failures, WhatASenderStartedBeforeItClosedArrives) {
    Pipe pipe;
    void* const first = pipe.receive({pipe.into(large)});
    pipe.send(pipe.from(large));
    pipe.send(pipe.from(small, large));
    pipe.near.close_sender(std::exchange(pipe.sender, nullptr));
    pipe.finish_receive(first);
    pipe.finish_receive(pipe.receive({pipe.into(small, large)}));
    EXPECT_TRUE(same(pipe.into(large + small).buffer, pipe.from(large + small).buffer));
    EXPECT_TRUE(fails([&] { pipe.finish_receive(pipe.receive({pipe.into(1)})); }, remote_error,
                      "has closed the connection"));
}

TEST(Failures, NothingTouchesABufferAfterItsCloseOrDeregistration) {
    for (const bool closes : {true, false}) {
        Pipe pipe;
        for (std::size_t i = 0; i < 12; ++i) pipe.receive({pipe.into(large, i * large)});
        for (std::size_t i = 0; i < 6; ++i) pipe.send(pipe.from(i % 2 == 0 ? large : small));
        closes ? pipe.far.close_receiver(std::exchange(pipe.receiver, nullptr))
               : pipe.far.remove_memory(pipe.receiver, pipe.sink_memory);
        std::ranges::fill(pipe.sink, std::byte{0});
        const auto go_on = [&] {
            for (std::size_t i = 0; i < 7; ++i) pipe.finish_send(pipe.send(pipe.from(large)));
        };
        EXPECT_TRUE(fails(go_on, remote_error, ""));
        pipe.near.close_sender(std::exchange(pipe.sender, nullptr));
        EXPECT_TRUE(same(pipe.sink, Blob(Pipe::room)));
        EXPECT_TRUE(Pipe().carries(large));
    }
}

TEST(Failures, APeerThatIsKilledOrStoppedIsARemoteError) {
    const Net net(start_plugin(impatient()), 11);
    for (const int signal : {SIGKILL, SIGSTOP}) {
        Echo echo(net);
        void* const answer = echo->receive(large);
        echo->finish(echo->send(large));
        ASSERT_EQ(echo->finish(answer), large);
        echo.signal(signal);
        const auto keep_sending = [&] {
            for (int i = 0; i < 2; ++i) echo->finish(echo->send(Echo::room));
        };
        EXPECT_TRUE(fails([&] { echo->finish(echo->receive(small)); }, remote_error, "process "));
        EXPECT_TRUE(fails(keep_sending, remote_error, "process "));
    }
}

TEST(Failures, SendsThatHaveCompletedOutliveTheirProcess) {
    const Net net(start_plugin(impatient()), 9);
    Echo echo(net);
    echo->finish(echo->send(0));
    echo.signal(0);
    for (int i = 0; i < 20; ++i) EXPECT_EQ(echo->finish(echo->receive(small)), Echo::last_bytes);
}

// If it did not, closing our end would outlast the test.
TEST(Failures, APeerThatExitsGivesBackOurKeys) {
    const Net net(start_plugin({{"FARSIDE_TIMEOUT", "100000"}}), 12);
    Echo echo(net);
    void* const answer = echo->receive(large);
    echo->finish(echo->send(large));
    EXPECT_EQ(echo->finish(answer), large);
    echo->finish(echo->send(0));
    echo.signal(0);
}

}  // namespace
}  // namespace harness
