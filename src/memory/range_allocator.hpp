#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

namespace farside {

// Hands out offsets in [0, capacity), best fit first. The same calls always give the same offsets,
// and its records live elsewhere, where no stray put can reach them.
class RangeAllocator {
  public:
    // Blocks are whole cache lines, so that two flags never share one.
    static constexpr std::size_t granule = 64;

    explicit RangeAllocator(std::size_t capacity);

    // `size` is not 0, and `alignment` is a power of two.
    std::optional<std::size_t> allocate(std::size_t size, std::size_t alignment = granule);
    void free(std::size_t offset);
    // Changes a block's size if that needs no move.
    bool resize(std::size_t offset, std::size_t size);

    // Nothing unless a block starts there.
    std::optional<std::size_t> size_of(std::size_t offset) const;
    std::size_t capacity() const { return capacity_; }
    std::size_t used() const { return used_; }

  private:
    void add_gap(std::size_t offset, std::size_t size);
    void remove_gap(std::size_t offset, std::size_t size);

    std::size_t capacity_;
    std::size_t used_ = 0;
    std::unordered_map<std::size_t, std::size_t> blocks_;         // offset to size
    std::map<std::size_t, std::size_t> gaps_;                     // offset to size
    std::set<std::pair<std::size_t, std::size_t>> gaps_by_size_;  // size, offset
};

}  // namespace farside
