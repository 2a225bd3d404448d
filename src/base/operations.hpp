#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <farside/types.hpp>

// How operations are described, whichever rail carries them.
namespace farside {

constexpr bool allows(Rights granted, Rights needed) {
    return granted == Rights::read_write || granted == needed;
}

struct Atomic {
    AtomicOp op = AtomicOp::load;
    std::uint8_t width = 0;  // 4 or 8 bytes
    std::uint64_t operand = 0;
    std::uint64_t expected = 0;  // for compare_swap

    Rights needs() const {
        if (op == AtomicOp::load) return Rights::read;
        return op == AtomicOp::store ? Rights::write : Rights::read_write;
    }

    // Stores the word's old value as a variable of its width, unless `to` is null.
    void deliver(std::uint64_t old, void* to) const {
        if (to == nullptr) return;
        const auto narrow = static_cast<std::uint32_t>(old);
        if (width == sizeof old) {
            std::memcpy(to, &old, sizeof old);
        } else {
            std::memcpy(to, &narrow, sizeof narrow);
        }
    }
};

// An accumulate multiplies its elements by this, and adds them to the target's. Integers wrap.
struct Factor {
    enum class Type : std::uint8_t { int32, int64, real, real_double, complex, complex_double };
    static constexpr std::size_t longest = 16;

    Type type = Type::int32;
    std::array<std::byte, longest> value{};  // one element

    std::size_t element_bytes() const {
        if (type == Type::int32 || type == Type::real) return 4;
        return type == Type::complex_double ? 16 : 8;
    }
};

// Throws if the bytes that they span overflow.
Strides strides_of_elements(std::size_t blocks, std::size_t block, std::ptrdiff_t to,
                            std::ptrdiff_t from, std::size_t element_size);

// The range that some blocks span, which starts `below` the first.
struct Reach {
    std::size_t below;
    std::size_t bytes;
};
// `blocks` is not 0. Throws on overflow.
Reach reach_of(std::size_t blocks, std::size_t block_bytes, std::ptrdiff_t stride);

}  // namespace farside
