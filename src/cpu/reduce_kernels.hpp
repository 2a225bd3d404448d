#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace farside::cpu {

enum class ReduceOp : std::uint8_t { bit_and, bit_or, bit_xor, min, max, sum, product };

enum class ElementType : std::uint8_t {
    u8,
    u16,
    u32,
    u64,
    i8,
    i16,
    i32,
    i64,
    real,
    real_double,
    real_long,
    complex,
    complex_double
};

__extension__ using ComplexFloat = _Complex float;
__extension__ using ComplexDouble = _Complex double;

template <typename T>
consteval ElementType element_type() {
    if constexpr (std::integral<T>) {
        const auto narrowest = std::is_signed_v<T> ? ElementType::i8 : ElementType::u8;
        return static_cast<ElementType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
    } else if constexpr (std::same_as<T, float>) {
        return ElementType::real;
    } else if constexpr (std::same_as<T, double>) {
        return ElementType::real_double;
    } else if constexpr (std::same_as<T, long double>) {
        return ElementType::real_long;
    } else if constexpr (std::same_as<T, ComplexFloat>) {
        return ElementType::complex;
    } else {
        static_assert(std::same_as<T, ComplexDouble>);
        return ElementType::complex_double;
    }
}

// Every instruction set gives the same bits.
enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };
InstructionSet best_instruction_set();

struct ReduceKernel {
    // out[i] = left[i] OP right[i]. `out` may be either input, but may not overlap one in part.
    void (*combine)(std::byte* out, const std::byte* left, const std::byte* right,
                    std::size_t count);
    std::size_t element_size;
};

// `combine` is null where the type has no such operation. Integers wrap around.
ReduceKernel reduce_kernel(ReduceOp op, ElementType type,
                           InstructionSet set = best_instruction_set());

}  // namespace farside::cpu
