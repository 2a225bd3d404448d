#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

#include "base/clock.hpp"

namespace farside {

// One row of FARSIDE_STATS.
struct Tally {
    std::uint64_t calls = 0;
    std::uint64_t bytes = 0;
    Clock::duration time{};

    void add(std::uint64_t more_bytes, Clock::duration more_time) {
        ++calls;
        bytes += more_bytes;
        time += more_time;
    }
    std::string text() const {
        return fmt::format("{} calls, {} bytes, {:.6f} s", calls, bytes, in_seconds(time));
    }
};

}  // namespace farside
