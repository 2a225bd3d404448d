#pragma once

#include <cstddef>
#include <map>
#include <shared_mutex>
#include <vector>

#include "os/memory/mapping.hpp"

namespace farside::job {

// Knows each block's exact size, and where blocks have been freed, for FARSIDE_CHECK and for a
// memory checker such as AddressSanitizer. Any thread may use it.
class HeapGuard {
  public:
    // To leave after each block, or an overrun would look like a use of the next.
    static constexpr std::size_t margin = 64;

    // `heaps` are those that are mapped here, with this PE's first. A checker may be told only if
    // they all have the same blocks.
    HeapGuard(std::vector<os::Bytes> heaps, bool tells_checker);
    HeapGuard(const HeapGuard&) = delete;
    HeapGuard& operator=(const HeapGuard&) = delete;
    ~HeapGuard();

    bool has_checker() const { return has_checker_; }

    // The program has asked for `bytes` of that room.
    void add(os::Bytes room, std::size_t bytes);
    // What it asked for. Throws if the block has been freed, or if a store has overrun it.
    std::size_t inspect(const std::byte* block) const;
    void remove(const std::byte* block);

    // Tells the memory checker again which blocks are live.
    void after_fork_in_child() const noexcept;

    // Throws unless the range lies within one block.
    [[gnu::cold]] void check(const void* address, std::size_t bytes, bool writes) const;

  private:
    struct Block {
        os::Bytes bytes;
        os::Bytes margin;
        bool freed = false;
    };
    // Visits each mapped PE's copy of the block.
    template <typename Visit>
    void for_each_copy(const Block& block, Visit visit) const;
    void mark_freed(Block& block) const;
    void recycle(Block& block) const;

    std::vector<os::Bytes> heaps_;
    bool has_checker_;  // which sees an overrun at once, so that margins need no pattern
    mutable std::shared_mutex mutex_;
    std::map<const std::byte*, Block> blocks_;
};

}  // namespace farside::job
