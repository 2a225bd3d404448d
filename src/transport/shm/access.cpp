#include "transport/shm/access.hpp"

#include <cstring>

namespace farside::shm {
namespace {

template <std::size_t block_bytes>
void copy_blocks(std::byte* to, const std::byte* from, Strides strides) {
    const auto blocks = static_cast<std::ptrdiff_t>(strides.blocks);
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < blocks; ++i) {
        std::memmove(to + (i * strides.to), from + (i * strides.from),
                     block_bytes != 0 ? block_bytes : strides.block_bytes);
    }
}

}  // namespace

void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    // Given a size at run time, memmove writes a short range twice. The second store could undo
    // what a peer did on seeing the first.
    if (bytes == 8) {
        std::memmove(to, from, 8);
    } else if (bytes == 4) {
        std::memmove(to, from, 4);
    } else if (bytes == 2) {
        std::memmove(to, from, 2);
    } else if (bytes == 1) {
        *to = *from;
    } else if (bytes != 0) {
        std::memmove(to, from, bytes);
    }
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

}  // namespace farside::shm
