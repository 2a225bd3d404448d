#include "memory/range_allocator.hpp"

#include <iterator>

#include "base/bytes.hpp"

namespace farside {

RangeAllocator::RangeAllocator(std::size_t capacity) : capacity_(align_down(capacity, granule)) {
    add_gap(0, capacity_);
}

std::optional<std::size_t> RangeAllocator::allocate(std::size_t size, std::size_t alignment) {
    if (size > capacity_) return std::nullopt;
    size = align_up(size, granule);
    auto gap = gaps_by_size_.lower_bound({size, 0});
    // Aligned blocks leave many slivers that are large enough but misplaced. Skip them if we can.
    if (alignment > granule && alignment <= capacity_) {
        const auto roomy = gaps_by_size_.lower_bound({size + alignment - granule, 0});
        if (roomy != gaps_by_size_.end()) gap = roomy;
    }
    for (; gap != gaps_by_size_.end(); ++gap) {
        const auto [gap_size, gap_offset] = *gap;
        const std::size_t offset = align_up(gap_offset, alignment);
        const std::size_t lead = offset - gap_offset;
        if (lead > gap_size - size) continue;
        remove_gap(gap_offset, gap_size);
        add_gap(gap_offset, lead);
        add_gap(offset + size, gap_size - lead - size);
        blocks_.emplace(offset, size);
        used_ += size;
        return offset;
    }
    return std::nullopt;
}

void RangeAllocator::free(std::size_t offset) {
    const std::size_t size = blocks_.at(offset);
    blocks_.erase(offset);
    used_ -= size;
    add_gap(offset, size);
}

bool RangeAllocator::resize(std::size_t offset, std::size_t size) {
    if (size > capacity_) return false;
    size = align_up(size, granule);
    std::size_t& current = blocks_.at(offset);
    const auto next = gaps_.find(offset + current);
    const std::size_t spare = next == gaps_.end() ? 0 : next->second;
    if (size > current + spare) return false;
    remove_gap(offset + current, spare);
    add_gap(offset + size, current + spare - size);
    used_ = used_ - current + size;
    current = size;
    return true;
}

std::optional<std::size_t> RangeAllocator::size_of(std::size_t offset) const {
    const auto block = blocks_.find(offset);
    return block == blocks_.end() ? std::nullopt : std::optional(block->second);
}

void RangeAllocator::add_gap(std::size_t offset, std::size_t size) {
    if (size == 0) return;
    if (const auto next = gaps_.find(offset + size); next != gaps_.end()) {
        size += next->second;
        remove_gap(next->first, next->second);
    }
    if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
        const auto [previous_offset, previous_size] = *std::prev(after);
        if (previous_offset + previous_size == offset) {
            remove_gap(previous_offset, previous_size);
            offset = previous_offset;
            size += previous_size;
        }
    }
    gaps_.emplace(offset, size);
    gaps_by_size_.emplace(size, offset);
}

void RangeAllocator::remove_gap(std::size_t offset, std::size_t size) {
    gaps_.erase(offset);
    gaps_by_size_.erase({size, offset});
}

}  // namespace farside
