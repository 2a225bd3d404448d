#include "rma/progress_thread.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include "os/threads.hpp"

namespace farside::rma {
namespace {

timespec as_timespec(Clock::duration time) { return {time / 1s, (time % 1s) / 1ns}; }

}  // namespace

ProgressThread::ProgressThread(Round round)
    : round_(std::move(round)),
      timer_(os::Fd::adopt(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                           "create a timer")) {}

void ProgressThread::start() {
    thread_ = os::start_service_thread([this] { run(); });
}

void ProgressThread::set_alarm(Clock::time_point time) {
    const std::scoped_lock lock(alarm_mutex_);
    arm(time);
}

void ProgressThread::bring_alarm_forward(Clock::time_point time) {
    const std::scoped_lock lock(alarm_mutex_);
    if (time < alarm()) arm(time);
}

void ProgressThread::arm(Clock::time_point time) {
    alarm_ = time;
    const itimerspec once{{}, as_timespec(time.time_since_epoch())};
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

void ProgressThread::stop() {
    if (stopping_.exchange(true)) return;
    set_alarm(Clock::now());
    if (thread_.joinable()) thread_.join();
}

void ProgressThread::run() {
    os::ask_to_wake_promptly();
    std::vector<pollfd> wakers;
    while (!stopping_) {
        wakers.assign(1, {timer_.get(), POLLIN, 0});
        Clock::duration rest = 1s;
        if (const os::ExitDelay delay; !os::ExitDelay::is_too_late()) rest = round_(wakers);
        if (rest == Clock::duration::zero()) continue;
        const timespec timeout = as_timespec(rest);
        ::ppoll(wakers.data(), wakers.size(), &timeout, nullptr);
        if (wakers[0].revents == 0) continue;
        const std::scoped_lock lock(alarm_mutex_);
        std::uint64_t rings = 0;
        // NOLINTNEXTLINE(*BlockInCriticalSection): the timer does not block
        if (::read(timer_.get(), &rings, sizeof rings) > 0) alarm_ = Clock::time_point::max();
    }
}

}  // namespace farside::rma
