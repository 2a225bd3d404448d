#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "job/bootstrap/control_block.hpp"

namespace farside::job {

// What a PE was doing when somebody looked.
struct Activity {
    enum class State : std::uint8_t { unknown, starting, outside, polling, waiting, stopped, gone };

    int pe = 0;
    State state = State::unknown;
    std::string routine;
    std::uint64_t seconds = 0;  // of waiting
    std::uint64_t stall = 0;    // see StallDetector
    // NOLINTNEXTLINE(*-redundant-member-init): GCC would miss it in initialisers
    std::string departure{};  // completes "PE 3 ...", if it has left

    static void fields(auto& self, auto& codec) {
        codec(self.pe, self.state, self.routine, self.seconds, self.stall, self.departure);
    }
};

void write_routine(WaitStatus& wait_status, std::string_view routine);

// An entry for each PE. Those on other hosts than `pe` are unknown. It takes a moment.
std::vector<Activity> look_at_host(const HostControlBlock& control_block, int pe);

// A line for each group of like PEs, such as "PEs 0-6: shmem_barrier_all, 31 s".
std::vector<std::string> summarise(std::span<const Activity> all);

}  // namespace farside::job
