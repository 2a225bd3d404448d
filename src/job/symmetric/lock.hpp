#pragma once

#include <cstdint>
#include <span>

#include "job/job.hpp"

namespace farside::job {

// A first come, first served lock in a symmetric 64-bit word that starts as zero on every PE.
// PEs form a queue (Mellor-Crummey and Scott), and each waits on its own memory.
class Lock {
  public:
    Lock(Job& job, Channel& channel, void* word);
    // For a word that is not symmetric: `offset` bytes into a block that each PE has at its own
    // place in its heap.
    Lock(Job& job, Channel& channel, std::span<const std::size_t> blocks, std::size_t offset);

    // If `threaded`, this waits its turn behind other threads of this PE.
    void acquire(bool threaded);
    bool try_acquire();
    // Completes the channel's operations first.
    void release();

  private:
    Place word_on(int pe, std::size_t offset) const;
    std::uint32_t on_tail(AtomicOp op, std::uint32_t operand, std::uint32_t expected = 0);
    std::uint32_t on_node(int pe, AtomicOp op, std::uint32_t operand = 0);
    bool enter_node();
    int pe_in(std::uint32_t ticket) const;
    [[noreturn]] void refuse_garbage() const;

    Job& job_;
    Channel& channel_;
    const void* word_;
    SymmetricAddress address_;
    std::span<const std::size_t> blocks_;
    std::uint32_t my_ticket_;
};

}  // namespace farside::job
