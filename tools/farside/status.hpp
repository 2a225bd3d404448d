#pragma once

#include <sys/types.h>

#include <optional>

namespace farside::tools {

// Prints what each PE is doing, for the job of that process or else for all of ours on this
// machine. Throws if there is none.
void print_status(std::optional<pid_t> process);

}  // namespace farside::tools
