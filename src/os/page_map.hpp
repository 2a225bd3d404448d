#pragma once

#include <cstdint>
#include <vector>

#include "os/mapping.hpp"

namespace farside::os {

// For each page of private anonymous memory: false if it has certainly never been touched.
std::vector<bool> touched_pages(Bytes pages);

enum class Protection : std::uint8_t { inaccessible, read_only, writable };

// What every page of the range allows. Writable if the kernel does not say.
Protection protection_of(Bytes range);

}  // namespace farside::os
