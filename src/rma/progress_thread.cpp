#include "rma/progress_thread.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include "os/threads.hpp"

namespace farside::rma {
namespace {

std::atomic<pid_t> process_with_threads = 0;
std::atomic<int> in_a_round = 0;
std::atomic<bool> process_is_ending = false;

// A program may exit with an engine open. libfabric's destructors, which come after ours, must not
// run under a round's feet. The priority puts this after the front ends' own.
[[gnu::destructor(101)]] void stop_all_rounds() {
    process_is_ending = true;
    if (process_with_threads != ::getpid()) return;
    const Clock::time_point deadline = Clock::now() + 1s;
    while (in_a_round != 0 && Clock::now() < deadline) std::this_thread::yield();
}

}  // namespace

ProgressThread::ProgressThread(Round round)
    : round_(std::move(round)),
      bell_(os::Fd::adopt(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")),
      thread_(os::start_service_thread([this] { run(); })) {
    process_with_threads = ::getpid();
}

void ProgressThread::wake() const { ::eventfd_write(bell_.get(), 1); }

void ProgressThread::stop() {
    if (stopping_.exchange(true)) return;
    wake();
    thread_.join();
}

void ProgressThread::run() {
    std::vector<pollfd> wakers;
    while (!stopping_) {
        wakers.assign(1, {bell_.get(), POLLIN, 0});
        ++in_a_round;
        const Clock::duration rest = process_is_ending ? 1s : round_(wakers);
        --in_a_round;
        if (rest == Clock::duration::zero()) continue;
        const timespec timeout{rest / 1s, (rest % 1s) / 1ns};
        ::ppoll(wakers.data(), wakers.size(), &timeout, nullptr);
        eventfd_t rings = 0;
        if (wakers[0].revents != 0) ::eventfd_read(bell_.get(), &rings);
    }
}

}  // namespace farside::rma
