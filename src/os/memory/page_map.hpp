#pragma once

#include <cstdint>
#include <vector>

#include "os/memory/mapping.hpp"

namespace farside::os {

// For each page of private anonymous memory: false if it has certainly never been touched.
std::vector<bool> touched_pages(Bytes pages);

}  // namespace farside::os
