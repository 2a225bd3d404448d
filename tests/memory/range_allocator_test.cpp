#include "memory/range_allocator.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <map>

#include "base/bytes.hpp"

namespace farside {
namespace {

constexpr std::size_t capacity = 64 * KiB;
using Blocks = std::map<std::size_t, std::size_t>;

bool is_free(const Blocks& blocks, std::size_t offset, std::size_t size) {
    return offset + size <= capacity && std::ranges::none_of(blocks, [&](const auto& block) {
               return block.first < offset + size && offset < block.first + block.second;
           });
}

void allocate_somewhere(RangeAllocator& allocator, Blocks& blocks, std::size_t size) {
    const std::size_t alignment = std::size_t{1} << *rc::gen::inRange(0, 14);
    if (const auto offset = allocator.allocate(size, alignment)) {
        RC_ASSERT(*offset == align_up(*offset, std::max(alignment, RangeAllocator::granule)));
        RC_ASSERT(is_free(blocks, *offset, size));
        blocks[*offset] = size;
        return;
    }
    for (std::size_t at = 0; at < capacity; at += std::max(alignment, RangeAllocator::granule)) {
        RC_ASSERT(!is_free(blocks, at, size));
    }
}

TEST(RangeAllocator, FailsOnlyWhenNothingFitsAndNeverOverlaps) {
    EXPECT_TRUE(rc::check([] {
        RangeAllocator allocator(capacity);
        Blocks blocks;
        for (int step = 0; step < 60; ++step) {
            const auto size = *rc::gen::inRange<std::size_t>(1, 9000);
            const int action = *rc::gen::resize(100, rc::gen::inRange(0, 4));
            if (action < 2 || blocks.empty()) {
                allocate_somewhere(allocator, blocks, size);
                continue;
            }
            const auto [offset, old_size] = *rc::gen::elementOf(blocks);
            blocks.erase(offset);
            if (action == 2) {
                allocator.free(offset);
            } else {
                const bool resized = allocator.resize(offset, size);
                RC_ASSERT(resized == is_free(blocks, offset, size));
                blocks[offset] = resized ? size : old_size;
            }
        }
        for (const auto& block : blocks) allocator.free(block.first);
        RC_ASSERT(allocator.used() == 0U);
        RC_ASSERT(allocator.allocate(capacity).has_value());
    }));
}

TEST(RangeAllocator, HugeRequestsDoNotWrapAround) {
    RangeAllocator allocator(capacity);
    ASSERT_EQ(allocator.allocate(1), 0U);
    EXPECT_EQ(allocator.allocate(SIZE_MAX), std::nullopt);
    EXPECT_EQ(allocator.allocate(1, std::size_t{1} << 63), std::nullopt);
    EXPECT_FALSE(allocator.resize(0, SIZE_MAX));
    EXPECT_EQ(allocator.size_of(0), RangeAllocator::granule);
    EXPECT_EQ(allocator.size_of(1), std::nullopt);
}

}  // namespace
}  // namespace farside
