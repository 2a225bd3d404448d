#include "cpu/access.hpp"

#include <cstring>

#include "base/bytes.hpp"

namespace farside::cpu {
namespace {

// A `block_bytes` of 0 stands for any size.
template <std::size_t block_bytes>
void copy_blocks(std::byte* to, const std::byte* from, Strides strides) {
    const auto blocks = static_cast<std::ptrdiff_t>(strides.blocks);
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < blocks; ++i) {
        if constexpr (block_bytes == 0) {
            copy_many(to + (i * strides.to), from + (i * strides.from), strides.block_bytes);
        } else {
            std::memmove(to + (i * strides.to), from + (i * strides.from), block_bytes);
        }
    }
}

}  // namespace

// For medium sizes the C library uses `rep movsb`. AMD's Zen 3 runs that 20 times slower when the
// destination is 1 to 31 bytes further into its page than the source, as when one is from malloc.
// Shorter pieces take the library's vector loop.
void copy_many(std::byte* to, const std::byte* from, std::size_t bytes) {
    constexpr std::size_t piece = 2048;
    const auto gap = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
    if ((gap - 1) % 4096 < 31 && gap >= bytes && bytes <= MiB) {
        for (; bytes > piece; bytes -= piece, to += piece, from += piece)
            std::memmove(to, from, piece);
    }
    std::memmove(to, from, bytes);
}

void copy_strided(std::byte* to, const std::byte* from, const Strides& strides) {
    const auto block = static_cast<std::ptrdiff_t>(strides.block_bytes);
    if (strides.to == block && strides.from == block) {
        copy(to, from, strides.block_bytes * strides.blocks);
        return;
    }
    switch (strides.block_bytes) {
        case 1:
            copy_blocks<1>(to, from, strides);
            break;
        case 2:
            copy_blocks<2>(to, from, strides);
            break;
        case 4:
            copy_blocks<4>(to, from, strides);
            break;
        case 8:
            copy_blocks<8>(to, from, strides);
            break;
        case 16:
            copy_blocks<16>(to, from, strides);
            break;
        default:
            copy_blocks<0>(to, from, strides);
    }
}

}  // namespace farside::cpu
