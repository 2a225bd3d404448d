#include "rma/progress_thread.hpp"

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
    : round_(std::move(round)), thread_(os::start_service_thread([this] { run(); })) {
    process_with_threads = ::getpid();
}

ProgressThread::~ProgressThread() {
    stopping_ = true;
    os::write_all(stop_.write_end.get(), "!");
    thread_.join();
}

void ProgressThread::run() {
    std::vector<pollfd> wakers;
    while (!stopping_) {
        wakers.assign(1, {stop_.read_end.get(), POLLIN, 0});
        ++in_a_round;
        const Clock::duration rest = process_is_ending ? 1s : round_(wakers);
        --in_a_round;
        if (rest == Clock::duration::zero()) continue;
        const timespec timeout{rest / 1s, (rest % 1s) / 1ns};
        ::ppoll(wakers.data(), wakers.size(), &timeout, nullptr);
    }
}

}  // namespace farside::rma
