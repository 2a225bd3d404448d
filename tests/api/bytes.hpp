#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace farside {

inline std::vector<std::byte> noise(std::size_t bytes, std::size_t seed = 1) {
    std::minstd_rand random(seed + 1);
    std::vector<std::byte> made(bytes);
    for (std::byte& byte : made) byte = static_cast<std::byte>(random() >> 8);
    return made;
}

// Says where they first differ, and does not print megabytes.
inline testing::AssertionResult same(std::span<const std::byte> one,
                                     std::span<const std::byte> other) {
    const auto [here, there] = std::ranges::mismatch(one, other);
    if (here == one.end() && there == other.end()) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "they differ at byte " << here - one.begin() << " of " << one.size();
}

}  // namespace farside
