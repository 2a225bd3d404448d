#include "os/threads.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string>

#include "base/clock.hpp"
#include "os/fd.hpp"
#include "os/memory/memory_checker.hpp"

namespace farside::os {
namespace {

std::atomic<pid_t> process_with_threads = 0;
std::atomic<int> exit_delays = 0;
std::atomic<bool> process_is_ending = false;

// The priority puts this after the front ends' destructors. libfabric's come later still.
[[gnu::destructor(101)]] void wait_for_exit_delays() {
    process_is_ending = true;
    if (process_with_threads != ::getpid()) return;
    const Clock::time_point deadline = Clock::now() + 1s;
    while (exit_delays != 0 && Clock::now() < deadline) std::this_thread::yield();
}

constexpr const char* service_name = "farside-service";
constexpr const char* tasks = "/proc/self/task";

class SignalsBlocked {
  public:
    SignalsBlocked() {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;
    ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  private:
    sigset_t before_{};
};

// A poll, sleep or timed futex wait that was suspended, or met an ignored signal, goes on as
// restart_syscall. Its second argument tells which: a count, a flag or pointer, or an operation.
bool is_resumed_poll(long call, std::uint64_t second_argument) {
    constexpr std::uint64_t lowest_pointer = 0x10000;
    if (call != SYS_restart_syscall || second_argument >= lowest_pointer) return false;
    const int operation = static_cast<int>(second_argument) & FUTEX_CMD_MASK;
    return operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET;
}

bool waits_for_descriptors(long call) {
#ifdef SYS_poll
    if (call == SYS_poll || call == SYS_epoll_wait) return true;
#endif
    return call == SYS_ppoll || call == SYS_epoll_pwait;
}

bool is_parked(pid_t thread, bool is_helper) {
    const std::filesystem::path task = std::filesystem::path(tasks) / std::to_string(thread);
    if (read_file(task / "comm").value_or("").starts_with(service_name)) return true;
    // "NUMBER ARGUMENTS..." while it is blocked in a system call, otherwise "running".
    std::istringstream call(read_file(task / "syscall").value_or(""));
    long number = -1;
    std::uint64_t skipped = 0;
    std::uint64_t second = 0;
    std::uint64_t timeout = 1;
    call >> number >> std::hex >> skipped >> second >> skipped >> timeout;
    if (call)
        return (number == SYS_futex && timeout == 0) ||
               (is_helper && (waits_for_descriptors(number) || is_resumed_poll(number, second)));
    // A main thread that has called pthread_exit stays in the list.
    return read_file(task / "status").value_or("").find("\nState:\tZ") != std::string::npos;
}

}  // namespace

// They are known by their name, which a new thread inherits.
StartingServiceThreads::StartingServiceThreads() {
    ::pthread_getname_np(::pthread_self(), own_name_.data(), own_name_.size());
    ::pthread_setname_np(::pthread_self(), service_name);
}

StartingServiceThreads::~StartingServiceThreads() {
    ::pthread_setname_np(::pthread_self(), own_name_.data());
}

std::thread start_service_thread(std::function<void()> body) {
    const SignalsBlocked inherited;
    const StartingServiceThreads named;
    process_with_threads = ::getpid();
    return std::thread([run = std::move(body)] {
        memory_checker::mute_thread();
        run();
        memory_checker::unmute_thread();
    });
}

ExitDelay::ExitDelay() { ++exit_delays; }

bool ExitDelay::is_too_late() { return process_is_ending; }

ExitDelay::~ExitDelay() { --exit_delays; }

// Since Linux 6.12, a thread that asks for short slices goes ahead of one that has a long slice.
void ask_to_wake_promptly() {
    struct {  // the kernel's sched_attr
        std::uint32_t size;
        std::uint32_t policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t slice_ns;
        std::uint64_t deadline_ns;
        std::uint64_t period_ns;
    } attributes{};
    if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER) {
        return;
    }
    attributes.slice_ns = 100'000;
    ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

std::vector<pid_t> list_threads() {
    std::vector<pid_t> threads;
    std::error_code error;
    for (std::filesystem::directory_iterator task(tasks, error), end; !error && task != end;
         task.increment(error)) {
        threads.push_back(std::stoi(task->path().filename()));
    }
    return error ? std::vector<pid_t>() : threads;
}

bool other_threads_are_parked(std::span<const pid_t> ignored, std::span<const pid_t> helpers) {
    const std::vector<pid_t> threads = list_threads();
    return !threads.empty() && std::ranges::all_of(threads, [&](pid_t thread) {
        return std::ranges::count(ignored, thread) != 0 ||
               is_parked(thread, std::ranges::count(helpers, thread) != 0);
    });
}

}  // namespace farside::os
