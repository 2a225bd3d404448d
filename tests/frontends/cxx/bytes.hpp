#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <random>
#include <span>
#include <vector>

namespace farside {

inline std::vector<std::byte> noise(std::size_t bytes, std::size_t seed = 1) {
    std::mt19937_64 random(seed);
    std::vector<std::byte> made(bytes);
    for (std::size_t at = 0; at < bytes; at += 8) {
        const std::uint64_t word = random();
        std::memcpy(&made[at], &word, std::min(sizeof word, bytes - at));
    }
    return made;
}

// Says where they first differ, and does not print megabytes.
inline testing::AssertionResult same(std::span<const std::byte> one,
                                     std::span<const std::byte> other) {
    if (one.size() == other.size() &&
        (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0))
        return testing::AssertionSuccess();
    const auto here = std::ranges::mismatch(one, other).in1;
    return testing::AssertionFailure()
           << "they differ at byte " << here - one.begin() << " of " << one.size();
}

}  // namespace farside
