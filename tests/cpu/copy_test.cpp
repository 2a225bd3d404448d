#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "cpu/access.hpp"
#include "rma/layout.hpp"

namespace farside {
namespace {

TEST(Copy, AgreesWithMemmoveAtEveryDistance) {
    std::vector<std::byte> original(40000);
    for (std::size_t i = 0; i < original.size(); ++i) original[i] = static_cast<std::byte>(i % 251);
    constexpr std::ptrdiff_t from = 13000;
    for (const std::size_t bytes : {0U, 1U, 2U, 3U, 4U, 8U, 2048U, 2049U, 4096U, 10000U}) {
        for (const std::ptrdiff_t gap :
             {-12280, -4088, -1, 0, 1, 31, 4097, 12288, 12289, 12319, 12320}) {
            std::vector<std::byte> expected = original;
            std::vector<std::byte> actual = original;
            std::memmove(expected.data() + from + gap, expected.data() + from, bytes);
            cpu::copy(actual.data() + from + gap, actual.data() + from, bytes);
            EXPECT_TRUE(actual == expected) << bytes << " bytes, moved by " << gap;
        }
    }
}

TEST(Layouts, AreCopiedInStepsOfBoundedLength) {
    std::vector<std::byte> from(100);
    for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(i + 1);
    std::vector<std::byte> to(from.size());
    const std::array pieces{Piece{from.data(), 0, 3}, Piece{&from[3], 3, 90},
                            Piece{&from[93], 93, 7}};
    rma::Layout layout(pieces);
    for (std::ptrdiff_t left = std::ssize(to); !layout.finished();) {
        layout.copy_through(to.data(), true, 16);
        const std::ptrdiff_t before = std::exchange(left, std::ranges::count(to, std::byte{0}));
        ASSERT_TRUE(left < before && before - left < 32);
    }
    EXPECT_TRUE(to == from);
}

TEST(Strides, RefuseToOverflow) {
    EXPECT_THROW(strides_of_elements(2, 1, PTRDIFF_MAX, 1, 8), Error);
    EXPECT_THROW(strides_of_elements(SIZE_MAX, 1, 1, 1, 8), Error);
    EXPECT_THROW(strides_of_elements(1, SIZE_MAX, 1, 1, 8), Error);
    EXPECT_EQ(strides_of_elements(3, 2, -4, 5, 8).to, -32);
}

}  // namespace
}  // namespace farside
