#include "os/cpu_counters.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace farside::os {

// Much of a socket's cost is the kernel's, but not everybody may count that.
Fd CpuCounters::open(std::uint64_t event, int leader) const {
    perf_event_attr attributes{};
    attributes.size = sizeof attributes;
    attributes.type = type_;
    attributes.config = event;
    attributes.read_format = PERF_FORMAT_GROUP;
    attributes.exclude_hv = 1;
    for (const bool user_only : {false, true}) {
        attributes.exclude_kernel = user_only;
        const long fd =
            ::syscall(SYS_perf_event_open, &attributes, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0) return Fd::adopt(static_cast<int>(fd), "open a counter");
    }
    return {};
}

std::optional<CpuCounters::Pair> CpuCounters::read() {
    if (!available_) return std::nullopt;
    constexpr std::size_t most_threads = 64;  // those that have ended do not tell us
    if (by_thread_.size() == most_threads && !by_thread_.contains(::gettid())) by_thread_.clear();
    auto& [first, second] = by_thread_[::gettid()];
    if (!first) {
        first = open(events_[0], -1);
        second = open(events_[1], first.get());
        available_ = first && second;
    }
    struct {
        std::uint64_t count;
        Pair values;
    } group{};
    if (!available_ || ::read(first.get(), &group, sizeof group) != sizeof group)
        return std::nullopt;
    return group.values;
}

}  // namespace farside::os
