#include "job/stall_detector.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/threads.hpp"

namespace farside::job {
namespace {

constexpr std::uint64_t count_mask = 0xffff'ffff;
constexpr std::uint64_t departed = ~std::uint64_t{0};

// Threads are sampled one by one, so a single inspection can be fooled. Half a second's cannot.
constexpr std::uint64_t inspections_to_be_sure = 20;

}  // namespace

StallDetector::Waiting::Waiting(StallDetector& detector) : detector_(detector) {
    const std::scoped_lock lock(detector_.mutex_);
    detector_.waiting_threads_.push_back(::gettid());
}

StallDetector::Waiting::~Waiting() {
    const std::scoped_lock lock(detector_.mutex_);
    std::erase(detector_.waiting_threads_, ::gettid());
    detector_.restart_count();
}

void StallDetector::restart_count() {
    std::atomic<std::uint64_t>& stall = roster_.mine().stall;
    stall.store((stall.load() | count_mask) + 1);
}

std::optional<int> StallDetector::inspect(bool sending) {
    const std::scoped_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (now - last_inspection_ < period || roster_.has_left(roster_.pe())) return std::nullopt;
    last_inspection_ = now;

    std::vector<std::uint64_t> seen;
    seen.reserve(static_cast<std::size_t>(roster_.pes()));
    for (int pe = 0; pe < roster_.pes(); ++pe) {
        seen.push_back(roster_.has_left(pe) ? departed : roster_.board().record(pe).stall.load());
    }
    const auto leaver = std::ranges::find(seen, departed);
    if (leaver == seen.end()) return std::nullopt;

    if (!sending && os::other_threads_are_parked(waiting_threads_)) {
        roster_.mine().stall.fetch_add(1);
    } else {
        restart_count();
    }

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
