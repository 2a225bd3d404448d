#pragma once

#include "launcher/options/run_options.hpp"

namespace farside::launcher {

// Runs a job on this machine and returns its exit status.
int launch(const RunOptions& options);

}  // namespace farside::launcher
