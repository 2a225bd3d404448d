#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

namespace farside {

// As a number it is large and negative, and as a pointer it is invalid.
inline constexpr std::byte poison_byte{0xdb};

// FARSIDE_CHECK switches this on, for the whole process.
inline std::atomic<bool> poisoning = false;

// For memory that we have finished with, so that whatever still reads it goes wrong at once.
inline void poison(std::span<std::byte> bytes) {
    if (!poisoning.load(std::memory_order_relaxed)) return;
    std::ranges::fill(bytes, poison_byte);
    asm volatile("" : : "r"(bytes.data()) : "memory");  // even if it is about to be freed
}

}  // namespace farside
