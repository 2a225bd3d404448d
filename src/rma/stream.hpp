#pragma once

#include <concepts>
#include <cstddef>

#include "memory/remote_address.hpp"
#include "transport/operations.hpp"
#include "transport/shm/access.hpp"

namespace farside::rma {

// A sequence of one-sided operations with its own fence and flush. This is where an operation meets
// the rail that reaches its target. On shared memory it is over when it returns, so a stream keeps
// no state and threads may share one.
// NOLINTBEGIN(readability-convert-member-functions-to-static): operations belong to a stream
class Stream {
  public:
    void put(RemoteAddress to, const void* from, std::size_t bytes) {
        shm::copy(to.mapped, static_cast<const std::byte*>(from), bytes);
    }
    void put(RemoteAddress to, const void* from, const Strides& strides) {
        shm::copy_strided(to.mapped, static_cast<const std::byte*>(from), strides);
    }

    void get(void* to, RemoteAddress from, std::size_t bytes) {
        shm::copy(static_cast<std::byte*>(to), from.mapped, bytes);
        shm::finish_loads();
    }
    void get(void* to, RemoteAddress from, const Strides& strides) {
        shm::copy_strided(static_cast<std::byte*>(to), from.mapped, strides);
        shm::finish_loads();
    }

    // Returns the old value. `expected` is for compare_swap.
    template <std::unsigned_integral Word>
    Word atomic(AtomicOp op, RemoteAddress word, Word operand, Word expected = 0) {
        return shm::apply(op, word.mapped, operand, expected);
    }

    // Earlier operations reach each target before later ones.
    void fence() { shm::fence(); }
    // Earlier operations are complete, and visible to everyone.
    void flush() { shm::flush(); }
};
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace farside::rma
