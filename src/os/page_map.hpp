#pragma once

#include <cstdint>
#include <vector>

#include "os/mapping.hpp"

namespace farside::os {

// For each page of private anonymous memory: false if it has certainly never been touched.
std::vector<bool> touched_pages(Bytes pages);

enum class Protection : std::uint8_t { inaccessible, read_only, writable };

struct Surroundings {
    Bytes mappings;    // the whole of each that the range touches
    Protection least;  // that any of them allows
};
// Just the range, and writable, if the kernel does not say.
Surroundings surroundings_of(Bytes range);

}  // namespace farside::os
