#pragma once

#include "launcher/options/run_options.hpp"

namespace farside::launcher {

// The job's options, in that launcher's own spelling. `mpi` is the launcher that the program's MPI
// belongs to, if any.
Arguments command_for(LauncherKind kind, const std::string& launcher, const RunOptions& options,
                      LauncherKind mpi);

}  // namespace farside::launcher
