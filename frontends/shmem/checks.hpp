#pragma once

#include <fmt/format.h>

#include <cstddef>

#include "job/collectives/team.hpp"
#include "shmem/process.hpp"

// What FARSIDE_CHECK adds to the routines. See also SourceWatch and job::HeapGuard.
namespace farside::shmem {

[[gnu::cold]] void compare_calls(job::Team& team, fmt::string_view format, fmt::format_args values);
[[noreturn, gnu::cold]] void refuse_misaligned(const void* word, std::size_t bytes);
// "heap+64", or the like: the same on every PE.
struct Symmetric {
    const void* address;
};
std::string name_of(Symmetric object);

// Comes first in a collective. Throws unless every member makes the same call, with these values.
template <typename... Values>
void check_collective(job::Team& team, fmt::format_string<Values...> format, Values&&... values) {
    if (is_checking()) compare_calls(team, format, fmt::make_format_args(values...));
}

inline void check_alignment(const void* word, std::size_t bytes) {
    if (is_checking() && reinterpret_cast<std::uintptr_t>(word) % bytes != 0)
        refuse_misaligned(word, bytes);
}

// For the local side of a put or get, which may be on the heap too.
[[gnu::cold]] void check_local(const void* first, std::size_t blocks, std::size_t block_bytes,
                               std::ptrdiff_t stride);

}  // namespace farside::shmem

template <>
struct fmt::formatter<farside::shmem::Symmetric> : formatter<string_view> {
    auto format(farside::shmem::Symmetric object, format_context& context) const {
        return formatter<string_view>::format(name_of(object), context);
    }
};
