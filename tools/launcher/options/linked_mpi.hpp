#pragma once

#include <filesystem>
#include <optional>

#include "launcher/options/run_options.hpp"

namespace farside::launcher {

struct LinkedMpi {
    LauncherKind launcher;  // `none` if it is an MPI that we do not know
    std::string program;
    std::filesystem::path library;
};

// The MPI that the program is linked with, directly or not. If it is a wrapper, such as `numactl`
// or `valgrind`, the executables among its arguments count too.
std::optional<LinkedMpi> find_linked_mpi(const Program& program);

// As a shell finds it. Empty if there is none.
std::filesystem::path find_on_path(const std::string& name);

}  // namespace farside::launcher
