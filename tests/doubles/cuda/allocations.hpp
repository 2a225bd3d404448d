#pragma once

#include <cstddef>
#include <optional>

// What the stand-in's files share.
namespace gpu_double {

inline constexpr int invalid_value = 1;
inline constexpr int out_of_memory = 2;
inline constexpr int pinned = -1;  // in place of a GPU
inline constexpr std::size_t large_page = 2 << 20;
inline constexpr std::size_t capacity = std::size_t{16} << 30;

struct Allocation {
    std::byte* start;
    std::size_t bytes;
    std::byte* view;
    int file;
    int gpu;
    void* reserved;  // null unless cuMemAlloc or the like has made it
};

bool is_set(const char* variable);
void require(bool holds, const char* rule);
int current_gpu();

void add(const Allocation& allocation);
Allocation remove(const std::byte* start);
std::optional<Allocation> find(const void* address);
// CUDA does not zero memory.
int make_dirty_file(std::size_t bytes);

}  // namespace gpu_double
