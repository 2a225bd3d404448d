#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/operations.hpp"

// Operations on memory that is mapped here, as loads and stores.
// The orderings are for Arm. On x86 all but flush() cost nothing.
namespace farside::cpu {

void copy_many(std::byte* to, const std::byte* from, std::size_t bytes);

// A copy of 1, 2, 4 or 8 bytes is one load and one store, because programs wait on such flags.
inline void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    // Given a size at run time, memmove writes a short range twice. The second store could undo
    // what a peer did on seeing the first.
    if (bytes == 8) {
        std::memmove(to, from, 8);
    } else if (bytes == 4) {
        std::memmove(to, from, 4);
    } else if (bytes == 2) {
        std::memmove(to, from, 2);
    } else if (bytes == 1) {
        *to = *from;
    } else if (bytes != 0) {
        copy_many(to, from, bytes);
    }
}

void copy_strided(std::byte* to, const std::byte* from, const Strides& strides);

// Returns the word's old value, or 0 for a store.
template <std::unsigned_integral Word>
Word apply(AtomicOp op, std::byte* address, Word operand, Word expected) {
    constexpr auto order = std::memory_order_acq_rel;
    const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(address));
    switch (op) {
        case AtomicOp::load:
            return word.load(std::memory_order_acquire);
        case AtomicOp::store:
            word.store(operand, std::memory_order_release);
            return 0;
        case AtomicOp::swap:
            return word.exchange(operand, order);
        case AtomicOp::compare_swap:
            word.compare_exchange_strong(expected, operand, order);
            return expected;
        case AtomicOp::add:
            return word.fetch_add(operand, order);
        case AtomicOp::bit_and:
            return word.fetch_and(operand, order);
        case AtomicOp::bit_or:
            return word.fetch_or(operand, order);
        case AtomicOp::bit_xor:
            return word.fetch_xor(operand, order);
    }
    __builtin_unreachable();
}

// The same for a word of either width.
inline std::uint64_t apply(const Atomic& atomic, std::byte* address) {
    if (atomic.width == sizeof(std::uint64_t)) {
        return apply(atomic.op, address, atomic.operand, atomic.expected);
    }
    return apply(atomic.op, address, static_cast<std::uint32_t>(atomic.operand),
                 static_cast<std::uint32_t>(atomic.expected));
}

// Earlier loads are over before anything later starts.
inline void finish_loads() { std::atomic_thread_fence(std::memory_order_acquire); }
// Earlier stores are seen before later stores.
inline void fence() { std::atomic_thread_fence(std::memory_order_release); }
// Earlier stores are seen by everyone before anything later starts.
inline void flush() { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace farside::cpu
