#include "os/threads.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <future>

#include "os/fd.hpp"

namespace {

// Whether a helper that is in `wait` is taken for parked, once the process has been suspended.
bool is_parked_after_suspension(const std::function<void()>& wait) {
    std::promise<pid_t> started;
    std::thread([&started, wait] {
        started.set_value(::gettid());
        wait();
    }).detach();
    const pid_t helper = started.get_future().get();
    const std::string call = "/proc/self/task/" + std::to_string(helper) + "/syscall";
    const std::string resumed = std::to_string(SYS_restart_syscall) + ' ';
    ::alarm(60);
    while (!farside::os::read_file(call).value_or("").starts_with(resumed))
        if (std::system("kill -STOP $PPID; sleep 0.02; kill -CONT $PPID; sleep 0.02") != 0) break;
    std::vector<pid_t> ignored = farside::os::list_threads();
    std::erase(ignored, helper);
    return farside::os::other_threads_are_parked(ignored, std::array{helper});
}

// In a child, which takes the waiting thread with it.
void expect_parked(bool expected, const std::function<void()>& wait) {
    EXPECT_EXIT(::_exit(is_parked_after_suspension(wait) ? 1 : 0),
                testing::ExitedWithCode(expected ? 1 : 0), "");
}

TEST(Threads, ASuspendedEventLoopIsStillParkedButATimerIsNot) {
#ifndef SYS_poll
    GTEST_SKIP() << "this architecture has only ppoll, which is resumed under its own number";
#endif
    using namespace std::chrono_literals;
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    expect_parked(true, [] {
        const farside::os::Pipe pipe = farside::os::make_pipe();
        pollfd readable{pipe.read_end.get(), POLLIN, 0};
        ::poll(&readable, 1, 3'600'000);
    });
    expect_parked(false, [] { std::this_thread::sleep_for(1h); });
    expect_parked(false, [] {
        std::promise<void> never;
        never.get_future().wait_for(1h);
    });
}

}  // namespace
