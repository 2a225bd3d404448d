#pragma once

#include <cstddef>

namespace farside::os {

// Each is in bytes, and SIZE_MAX where there is no limit.
std::size_t machine_memory();  // with swap
std::size_t control_group_memory_limit();
std::size_t address_space_limit();
std::size_t file_size_limit();
std::size_t pinned_memory_limit();

}  // namespace farside::os
