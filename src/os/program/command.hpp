#pragma once

#include <string>
#include <vector>

namespace farside::os {

// For exec and spawn. It points into `command`.
std::vector<char*> argv_of(const std::vector<std::string>& command);

// Runs a program, and returns its standard output. Empty if it cannot be run.
std::string output_of(const std::vector<std::string>& command);

}  // namespace farside::os
