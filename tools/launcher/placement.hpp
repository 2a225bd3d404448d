#pragma once

#include <vector>

#include "launcher/options/run_options.hpp"
#include "os/topology.hpp"

namespace farside::launcher {

struct Seat {
    const Program* program;
    os::CpuSet cpus;  // empty if it is not bound
};

// One for each PE of a job on this machine.
std::vector<Seat> place(const RunOptions& options, const os::Topology& topology);

}  // namespace farside::launcher
