#include "cpu/reduce_kernels.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <vector>

namespace farside::cpu {
namespace {

template <typename T>
T combine(ReduceOp op, T left, T right) {
    const auto bytes = [](T& value) { return reinterpret_cast<std::byte*>(&value); };
    reduce_kernel(op, element_type<T>(), InstructionSet::portable)
        .combine(bytes(left), bytes(left), bytes(right), 1);
    return left;
}

TEST(ReduceKernels, IntegersWrapAndKeepTheirSign) {
    EXPECT_EQ(combine(ReduceOp::sum, INT32_MAX, 1), INT32_MIN);
    EXPECT_EQ(combine<std::uint16_t>(ReduceOp::product, 65535, 65535), 1);
    EXPECT_EQ(combine<std::int8_t>(ReduceOp::min, -3, 4), -3);
    EXPECT_EQ(combine<std::uint8_t>(ReduceOp::min, 253, 4), 4);
    EXPECT_EQ(combine<std::uint64_t>(ReduceOp::max, UINT64_MAX, 4), UINT64_MAX);
}

// Finite values of each floating type, and any bits for the integers.
std::vector<std::byte> random_elements(ElementType type, std::size_t bytes, std::mt19937& random) {
    std::vector<std::byte> data(bytes);
    const auto fill = [&]<typename T>(T /*type*/) {
        for (std::size_t i = 0; i < bytes / sizeof(T); ++i) {
            reinterpret_cast<T*>(data.data())[i] = std::uniform_real_distribution<T>(-9, 9)(random);
        }
    };
    if (type == ElementType::real || type == ElementType::complex) {
        fill(0.0F);
    } else if (type == ElementType::real_double || type == ElementType::complex_double) {
        fill(0.0);
    } else if (type == ElementType::real_long) {
        fill(0.0L);
    } else {
        for (std::byte& byte : data) byte = static_cast<std::byte>(random());
    }
    return data;
}

void expect_same_bits_as_portable(InstructionSet set) {
    std::mt19937 random(1);
    for (int t = 0; t <= static_cast<int>(ElementType::complex_double); ++t) {
        for (int o = 0; o <= static_cast<int>(ReduceOp::product); ++o) {
            const auto type = static_cast<ElementType>(t);
            const ReduceKernel portable =
                reduce_kernel(static_cast<ReduceOp>(o), type, InstructionSet::portable);
            if (portable.combine == nullptr) continue;
            for (const std::size_t count : {1U, 7U, 64U, 333U}) {
                const auto right = random_elements(type, count * portable.element_size, random);
                auto expected = random_elements(type, right.size(), random);
                auto actual = expected;
                portable.combine(expected.data(), expected.data(), right.data(), count);
                reduce_kernel(static_cast<ReduceOp>(o), type, set)
                    .combine(actual.data(), actual.data(), right.data(), count);
                EXPECT_TRUE(actual == expected)
                    << "type " << t << ", op " << o << ", count " << count;
            }
        }
    }
}

TEST(ReduceKernels, Avx2GivesThePortableBits) {
    if (best_instruction_set() < InstructionSet::avx2) GTEST_SKIP() << "this processor lacks AVX2";
    expect_same_bits_as_portable(InstructionSet::avx2);
}

TEST(ReduceKernels, Avx512GivesThePortableBits) {
    if (best_instruction_set() < InstructionSet::avx512)
        GTEST_SKIP() << "this processor lacks AVX-512";
    expect_same_bits_as_portable(InstructionSet::avx512);
}

}  // namespace
}  // namespace farside::cpu
