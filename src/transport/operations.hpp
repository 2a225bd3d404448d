#pragma once

#include <cstddef>
#include <cstdint>

// How operations are described, whichever rail carries them.
namespace farside {

enum class AtomicOp : std::uint8_t {
    load,
    store,
    swap,
    compare_swap,
    add,
    bit_and,
    bit_or,
    bit_xor
};

// Equal blocks at a fixed distance from each other. All in bytes; a distance may be negative.
struct Strides {
    std::size_t blocks;
    std::size_t block_bytes;
    std::ptrdiff_t to;
    std::ptrdiff_t from;

    // From counts of elements. Throws if the bytes that they span overflow.
    static Strides of_elements(std::size_t blocks, std::size_t block, std::ptrdiff_t to,
                               std::ptrdiff_t from, std::size_t element_size);

    bool empty() const { return blocks == 0 || block_bytes == 0; }
};

}  // namespace farside
