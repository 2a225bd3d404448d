#pragma once

#include <cstddef>
#include <span>

#include "job/lifecycle/required.hpp"

// Checks that many routines need. Each takes the parameter's name.
namespace farside::armci {

using lifecycle::required;

[[noreturn, gnu::cold]] void refuse_negative(const char* parameter, long value);
[[noreturn, gnu::cold]] void refuse_index(const char* parameter, int value, std::size_t count);

inline std::size_t as_size(long value, const char* parameter) {
    if (value < 0) refuse_negative(parameter, value);
    return static_cast<std::size_t>(value);
}

inline std::size_t as_index(int value, std::size_t count, const char* parameter) {
    if (static_cast<std::size_t>(value) >= count) refuse_index(parameter, value, count);
    return static_cast<std::size_t>(value);
}

// An empty one may be null.
template <typename T>
std::span<T> as_array(T* first, std::size_t count, const char* parameter) {
    return {count == 0 ? first : required(first, parameter), count};
}

inline std::span<std::byte> as_bytes(void* buffer, std::size_t bytes, const char* parameter) {
    return as_array(static_cast<std::byte*>(buffer), bytes, parameter);
}

}  // namespace farside::armci
