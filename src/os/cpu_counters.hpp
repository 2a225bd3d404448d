#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "os/fd.hpp"

namespace farside::os {

// Two of the kernel's counters for each thread that reads them. One thread at a time may do so.
class CpuCounters {
  public:
    using Pair = std::array<std::uint64_t, 2>;

    explicit CpuCounters(std::uint32_t type = PERF_TYPE_HARDWARE,
                         Pair events = {PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS})
        : type_(type), events_(events) {}

    // The calling thread's. Nothing if the machine lacks them, or does not allow it.
    std::optional<Pair> read();

  private:
    Fd open(std::uint64_t event, int leader) const;

    std::uint32_t type_;
    Pair events_;
    bool available_ = true;
    std::map<pid_t, std::array<Fd, 2>> by_thread_;
};

}  // namespace farside::os
