// A stand-in for CUDA's half precision, for 0 and normal numbers. It rounds towards 0.
#pragma once

#include <bit>
#include <cstdint>

// NOLINTBEGIN(*-reserved-identifier): CUDA's names
struct __half {
    std::uint16_t bits;
};

inline float __half2float(__half value) {
    const std::uint32_t size = value.bits & 0x7fffU;
    return std::bit_cast<float>((value.bits & 0x8000U) << 16 |
                                (size == 0 ? 0 : (size << 13) + (112U << 23)));
}

inline __half __float2half(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = bits & 0x7fff'ffffU;
    return {static_cast<std::uint16_t>((bits >> 16 & 0x8000U) |
                                       (size == 0 ? 0 : (size - (112U << 23)) >> 13))};
}
// NOLINTEND(*-reserved-identifier)
