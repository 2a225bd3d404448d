// A stand-in for CUDA's bfloat16. It rounds towards 0.
#pragma once

#include <bit>
#include <cstdint>

// NOLINTBEGIN(*-reserved-identifier): CUDA's names
struct __nv_bfloat16 {
    std::uint16_t bits;
};

inline float __bfloat162float(__nv_bfloat16 value) {
    return std::bit_cast<float>(std::uint32_t{value.bits} << 16);
}

inline __nv_bfloat16 __float2bfloat16(float value) {
    return {static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16)};
}
// NOLINTEND(*-reserved-identifier)
