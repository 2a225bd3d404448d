#include "job/health/stall_detector.hpp"

#include <unistd.h>

#include <algorithm>

#include "job/health/activity.hpp"
#include "os/threads.hpp"

namespace farside::job {
namespace {

constexpr std::uint64_t count_mask = 0xffff'ffff;
constexpr std::uint64_t value_flag = std::uint64_t{1} << 63;
constexpr std::uint64_t departed = ~std::uint64_t{0};

// Threads are sampled one by one, so a single inspection can be fooled. Half a second's cannot.
constexpr std::uint64_t inspections_to_be_sure = 20;

}  // namespace

StallDetector::Waiting::Waiting(StallDetector& detector, std::string routine,
                                Clock::time_point since)
    : detector_(detector), thread_(::gettid()), routine_(std::move(routine)), since_(since) {
    const std::scoped_lock lock(detector_.mutex_);
    detector_.waiting_.push_back(this);
    detector_.show_longest_wait();
}

StallDetector::Waiting::~Waiting() {
    const std::scoped_lock lock(detector_.mutex_);
    std::erase(detector_.waiting_, this);
    detector_.restart_count();
    detector_.show_longest_wait();
}

void StallDetector::Waiting::rename(std::string routine) {
    const std::scoped_lock lock(detector_.mutex_);
    routine_ = std::move(routine);
    detector_.show_longest_wait();
}

void StallDetector::show_longest_wait() const {
    WaitStatus& wait_status = membership_.mine().wait_status;
    if (!waiting_.empty()) write_routine(wait_status, waiting_.front()->routine_);
    wait_status.waiting_since = waiting_.empty() ? Clock::time_point() : waiting_.front()->since_;
}

bool StallDetector::was_stuck(std::uint64_t first, std::uint64_t latest) {
    return (first & count_mask) >= 2 * inspections_to_be_sure && latest > first &&
           (first | count_mask) == (latest | count_mask);
}

bool StallDetector::awaits_value(std::uint64_t count) { return (count & value_flag) != 0; }

void StallDetector::restart_count() {
    std::atomic<std::uint64_t>& stall = membership_.mine().stall;
    stall.store(((stall.load() | count_mask) + 1) & ~value_flag);
}

std::optional<int> StallDetector::inspect(bool sending, Purpose purpose) {
    const std::scoped_lock lock(mutex_);
    if (purpose == Purpose::leavers_elsewhere) membership_.mine().stall |= value_flag;
    const auto now = Clock::now();
    if (now - last_inspection_ < period || membership_.has_left(membership_.pe()))
        return std::nullopt;
    last_inspection_ = now;

    std::vector<std::uint64_t> seen;
    seen.reserve(static_cast<std::size_t>(membership_.pes()));
    for (int pe = 0; pe < membership_.pes(); ++pe) {
        seen.push_back(membership_.has_left(pe)
                           ? departed
                           : membership_.control_block().record(pe).stall.load());
    }
    const auto leaver = std::ranges::find(seen, departed);
    if (leaver == seen.end() && purpose == Purpose::none) return std::nullopt;

    std::vector<pid_t> threads(waiting_.size());
    std::ranges::transform(waiting_, threads.begin(), &Waiting::thread_);
    if (!sending && os::other_threads_are_parked(threads, helper_threads_)) {
        membership_.mine().stall.fetch_add(1);
    } else {
        restart_count();
    }
    if (leaver == seen.end()) return std::nullopt;

    const auto stalled_since = [](std::uint64_t first, std::uint64_t latest) {
        return (first & count_mask) != 0 && (first | count_mask) == (latest | count_mask);
    };
    const auto for_long_enough = [](std::uint64_t first, std::uint64_t latest) {
        return first == departed || latest - first >= inspections_to_be_sure;
    };
    if (!std::ranges::equal(first_seen_, seen, stalled_since)) {
        first_seen_ = seen;
    } else if (std::ranges::equal(first_seen_, seen, for_long_enough)) {
        return static_cast<int>(leaver - seen.begin());
    }
    return std::nullopt;
}

}  // namespace farside::job
