#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "job/symmetric/symmetric_memory.hpp"
#include "memory/range_allocator.hpp"

namespace farside::job {

class HeapKeys;

// This PE's side of the symmetric heap. It is symmetric because every PE makes the same calls, with
// the same limit; the caller provides the barriers. So one PE gets null only if all do.
class Heap {
  public:
    // `keys` is null unless there is a network.
    Heap(SymmetricMemory& memory, HeapKeys* keys)
        : memory_(memory), keys_(keys), ranges_(memory.heap().size()) {}

    // `bytes` is not 0, and `alignment` is a power of two.
    void* allocate(std::size_t bytes, std::size_t alignment = 1);
    void* allocate_zeroed(std::size_t bytes);
    // On failure the block is unchanged.
    void* reallocate(void* block, std::size_t bytes);
    void free(void* block);

    // From now on each PE allocates as it likes, and registers what it needs to. What is allocated
    // already stays symmetric, and must stay allocated.
    void end_symmetry() { keys_ = nullptr; }

    // From now on freed space rests before it is reused, so that a stale pointer hits no block.
    void start_quarantine() { quarantines_ = true; }

    // Throws unless a live block starts there.
    os::Bytes block_at(void* block) const;

    // Says which limit made an allocation fail.
    std::string explain_failure(std::size_t bytes, std::size_t alignment) const;

  private:
    std::size_t offset_of(const void* address) const;
    std::size_t with_margin(std::size_t bytes) const;
    void* take(std::size_t bytes, std::size_t alignment);
    void end_quarantine_of_oldest();
    void* put_under_guard(void* block, std::size_t bytes) const;
    void* expose(void* block, std::size_t bytes);
    void discard(os::Bytes range, bool must_be_zero) const;
    void return_to_system(os::Bytes range) const;

    SymmetricMemory& memory_;
    HeapKeys* keys_;
    RangeAllocator ranges_;
    bool quarantines_ = false;
    std::deque<os::Bytes> quarantine_;
    std::size_t quarantined_bytes_ = 0;
};

}  // namespace farside::job
