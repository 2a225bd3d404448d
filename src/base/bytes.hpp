#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace farside {

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::size_t GiB = 1024 * MiB;

// `alignment` is a power of two.
constexpr std::size_t align_down(std::size_t value, std::size_t alignment) {
    return value & ~(alignment - 1);
}
constexpr std::size_t align_up(std::size_t value, std::size_t alignment) {
    return align_down(value + alignment - 1, alignment);
}

// count * size. Throws if that overflows.
[[noreturn]] void throw_too_many(std::size_t count, std::size_t size);
inline std::size_t total_bytes(std::size_t count, std::size_t size) {
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) throw_too_many(count, size);
    return bytes;
}

// "512 B", "1.5 GiB".
std::string format_bytes(std::size_t bytes);

// A non-negative number, rounded up, with an optional k, m, g or t after which anything may follow.
std::optional<std::size_t> parse_bytes(std::string_view text);

}  // namespace farside
