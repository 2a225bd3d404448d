#pragma once

#include <chrono>

namespace farside {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

inline double in_seconds(Clock::duration time) {
    return std::chrono::duration<double>(time).count();
}

}  // namespace farside
