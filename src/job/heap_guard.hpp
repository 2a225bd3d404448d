#pragma once

#include <cstddef>
#include <map>
#include <shared_mutex>

#include "os/mapping.hpp"

namespace farside::job {

// For FARSIDE_CHECK: knows each block's exact size, and where blocks have been freed. Any thread
// may use it.
class HeapGuard {
  public:
    // To leave after each block, or an overrun would look like a use of the next.
    static constexpr std::size_t margin = 64;

    // The program has asked for `bytes` of that room.
    void add(os::Bytes room, std::size_t bytes);
    // Throws if a store has overrun it.
    void inspect(const std::byte* block) const;
    void remove(const std::byte* block);

    // Throws unless the range lies within one block.
    [[gnu::cold]] void check(const void* address, std::size_t bytes) const;

  private:
    struct Block {
        std::size_t bytes = 0;
        os::Bytes margin;
        bool freed = false;
    };

    mutable std::shared_mutex mutex_;
    std::map<const std::byte*, Block> blocks_;
};

}  // namespace farside::job
