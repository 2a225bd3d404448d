#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace farside::os {

// "heat.c:42" for the call that returns to that address, if addr2line finds debug information, and
// otherwise "heat+0x12ab". Lines of system headers, and those whose path contains `skipped`, give
// way to their callers'.
std::string source_line_of_call(const void* return_address, std::string_view skipped);

struct Variable {
    std::string name;
    std::size_t offset = 0;
};
// The global or static variable that holds that address, if nm finds one.
std::optional<Variable> variable_at(std::uintptr_t address);

}  // namespace farside::os
