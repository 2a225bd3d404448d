#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "os/memory/mapping.hpp"

namespace farside::os {

// Where the loader put the executable's variables. Shared libraries are not included.
struct ProgramImage {
    struct Variables {
        Bytes exact;
        Bytes pages;             // the whole pages around them
        std::size_t file_bytes;  // of `pages`; the rest began as zeroes
    };
    std::vector<Variables> variables;
    std::vector<Bytes> constants;
    std::uint64_t fingerprint = 0;  // the same in every process that runs this executable

    static ProgramImage of_this_process();
};

// The symbols starting with `prefix` that are defined by objects loaded before the one that holds
// `address`. Those definitions win over that object's own.
std::vector<const char*> symbols_defined_before(const void* address, std::string_view prefix);

}  // namespace farside::os
