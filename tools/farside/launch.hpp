#pragma once

#include <string>
#include <vector>

namespace farside::launcher {

struct LaunchOptions {
    int pes = 0;  // 0 for one on each core
    bool bind = true;
    std::vector<std::string> variables;  // NAME or NAME=value
    std::vector<std::string> command;
};

// Runs a job on this machine and returns its exit status.
int launch(const LaunchOptions& options);

}  // namespace farside::launcher
