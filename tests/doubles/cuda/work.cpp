// The stand-in's kernels, which run behind the program's back, and its calls that wait for them.

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "driver.hpp"

namespace gpu_double {
namespace {

struct Work {
    std::uint64_t number;
    const void* stream;
    bool is_blocking;
};

// Never destroyed, since a program may exit while its kernels run.
auto& work_mutex = *new std::mutex;
auto& work_changed = *new std::condition_variable;
auto& unfinished = *new std::list<Work>;
std::uint64_t enqueued = 0;
int blocking_calls = 0;

template <typename Counts>
void wait_for_earlier(std::uint64_t end, Counts counts) {
    std::unique_lock lock(work_mutex);
    end = std::min(end, enqueued);
    work_changed.wait(lock, [&] {
        return std::ranges::none_of(
            unfinished, [&](const Work& work) { return work.number < end && counts(work); });
    });
}

void count_blocking_calls(int change) {
    const std::scoped_lock lock(work_mutex);
    blocking_calls += change;
    work_changed.notify_all();
}

}  // namespace

BlockingCall::BlockingCall() { count_blocking_calls(1); }
BlockingCall::~BlockingCall() { count_blocking_calls(-1); }

void block_copies(bool blocked) { count_blocking_calls(blocked ? 1 : -1); }

void wait_for_turn() {
    std::unique_lock lock(work_mutex);
    work_changed.wait(lock, [] { return blocking_calls == 0; });
}

void enqueue(const void* stream, bool is_blocking, std::function<void()> work) {
    wait_for_turn();
    const std::scoped_lock lock(work_mutex);
    const auto entry = unfinished.insert(unfinished.end(), {enqueued++, stream, is_blocking});
    std::thread([=, work = std::move(work)] {
        wait_for_earlier(entry->number, [&](const Work& other) { return other.stream == stream; });
        work();
        const std::scoped_lock again(work_mutex);
        unfinished.erase(entry);
        work_changed.notify_all();
    }).detach();
}

void wait_for_stream(const void* stream) {
    wait_for_earlier(UINT64_MAX, [&](const Work& work) { return work.stream == stream; });
}

void wait_for_work(bool of_all_streams) {
    wait_for_earlier(UINT64_MAX,
                     [&](const Work& work) { return of_all_streams || work.is_blocking; });
}

std::uint64_t enqueued_so_far() {
    const std::scoped_lock lock(work_mutex);
    return enqueued;
}

}  // namespace gpu_double
