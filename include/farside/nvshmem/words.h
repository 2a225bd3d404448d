// A kernel's operations on single words: values, atomics, signals and waits.
#pragma once

#include "ring.h"

namespace farside::kernel {

template <typename T>
static __device__ inline void put_value(const char* routine, T* dest, T value, int pe) {
    const Place to = locate_word(routine, dest, pe);
    if (to.mapped == nullptr) {
        post(request_for(Request::Kind::put_value, to, sizeof(T), same_bits<Bits<T>>(value)));
    } else {
        store(reinterpret_cast<T*>(to.mapped), value);
    }
}

template <typename T>
static __device__ inline T get_value(const char* routine, const T* source, int pe) {
    const Place from = locate_word(routine, source, pe);
    if (from.mapped != nullptr)
        return load(reinterpret_cast<const T*>(from.mapped), cuda::memory_order_relaxed);
    return same_bits<T>(
        static_cast<Bits<T>>(ask(request_for(Request::Kind::get_value, from, sizeof(T)))));
}

template <typename Word>
static __device__ inline Word apply(Op op, void* mapped, Word operand, Word expected) {
    constexpr auto relaxed = cuda::memory_order_relaxed;
    const SystemWord<Word> word(*static_cast<Word*>(mapped));
    switch (op) {
        case Op::load:
            return word.load(relaxed);
        case Op::store:
            word.store(operand, relaxed);
            return 0;
        case Op::swap:
            return word.exchange(operand, relaxed);
        case Op::compare_swap:
            word.compare_exchange_strong(expected, operand, relaxed);
            return expected;
        case Op::add:
            return word.fetch_add(operand, relaxed);
        case Op::bit_and:
            return word.fetch_and(operand, relaxed);
        case Op::bit_or:
            return word.fetch_or(operand, relaxed);
        default:
            return word.fetch_xor(operand, relaxed);
    }
}

// It waits if the PE is mapped, since a store could otherwise overtake it, even after a fence.
static __device__ inline uint64_t forward_atomic(Op op, Place word, size_t bytes, uint64_t operand,
                                                 uint64_t expected, bool fetches) {
    Request request = request_for(Request::Kind::atomic, word, bytes, expected);
    request.op = op;
    request.operand = operand;
    if (fetches || word.mapped != nullptr) return ask(request);
    post(request);
    return 0;
}

// Returns the old value, if it `fetches`.
template <typename T>
static __device__ inline T atomic(const char* routine, Op op, bool fetches, const T* address,
                                  int pe, T operand = {}, T expected = {}) {
    const Place word = locate_word(routine, address, pe);
    const auto operand_bits = same_bits<Bits<T>>(operand);
    const auto expected_bits = same_bits<Bits<T>>(expected);
    if (state.native_atomics || (op == Op::load && word.mapped != nullptr))
        return same_bits<T>(apply(op, word.mapped, operand_bits, expected_bits));
    return same_bits<T>(static_cast<Bits<T>>(
        forward_atomic(op, word, sizeof(T), operand_bits, expected_bits, fetches)));
}

struct Signal {
    Place word;
    Op op;  // a store or an add, or a load for no signal
    uint64_t value;
};

static __device__ inline Signal signal_for(const char* routine, uint64_t* word, uint64_t value,
                                           int op, int pe) {
    if (op != NVSHMEM_SIGNAL_SET && op != NVSHMEM_SIGNAL_ADD)
        raise_alarm(routine, Alarm::Kind::bad_signal, op);
    return {locate_word(routine, word, pe), op == NVSHMEM_SIGNAL_SET ? Op::store : Op::add, value};
}

// Whoever sees it also sees the stores that came before.
static __device__ inline void give(const Signal& signal) {
    if (signal.word.mapped == nullptr || (signal.op == Op::add && !state.native_atomics)) {
        forward_atomic(signal.op, signal.word, sizeof(uint64_t), signal.value, 0, false);
        return;
    }
    const SystemWord<uint64_t> word(*reinterpret_cast<uint64_t*>(signal.word.mapped));
    if (signal.op == Op::store) {
        word.store(signal.value, cuda::memory_order_release);
    } else {
        word.fetch_add(signal.value, cuda::memory_order_release);
    }
}

template <typename T>
static __device__ inline bool holds(const char* routine, T left, int comparison, T right) {
    switch (comparison) {
        case NVSHMEM_CMP_EQ:
            return left == right;
        case NVSHMEM_CMP_NE:
            return left != right;
        case NVSHMEM_CMP_GT:
            return left > right;
        case NVSHMEM_CMP_LE:
            return left <= right;
        case NVSHMEM_CMP_LT:
            return left < right;
        case NVSHMEM_CMP_GE:
            return left >= right;
        default:
            raise_alarm(routine, Alarm::Kind::bad_comparison, comparison);
    }
}

// Some of this PE's words, and what to expect of them.
template <typename T>
struct Watch {
    const char* routine;
    const T* words;
    size_t count;
    const int* ignored;  // by word; it may be null
    int comparison;
    T value;

    __device__ bool counts(size_t i) const { return ignored == nullptr || ignored[i] == 0; }
};

template <typename T>
static __device__ inline Watch<T> watch(const char* routine, const T* words, size_t count,
                                        const int* ignored, int comparison, T value) {
    expect_symmetric(routine, words, bytes_of(count, sizeof(T)));
    return {routine, words, count, ignored, comparison, value};
}

template <typename T>
static __device__ inline bool is_met(const Watch<T>& watch, size_t i) {
    return holds(watch.routine, load(watch.words + i, cuda::memory_order_acquire), watch.comparison,
                 watch.value);
}

// Returns the value that met it.
template <typename T>
static __device__ inline T wait_until(const char* routine, const T* word, int comparison, T value) {
    expect_symmetric(routine, word, sizeof(T));
    for (;; pause()) {
        const T seen = load(word, cuda::memory_order_acquire);
        if (holds(routine, seen, comparison, value)) return seen;
    }
}

template <typename T>
static __device__ inline bool all_are_met(const Watch<T>& watch, bool waits) {
    for (size_t i = 0; i < watch.count; ++i) {
        for (; watch.counts(i) && !is_met(watch, i); pause()) {
            if (!waits) return false;
        }
    }
    return true;
}

// Lists up to `most` words that meet it, and returns how many.
template <typename T>
static __device__ inline size_t find_met(const Watch<T>& watch, size_t* indices, size_t most,
                                         bool waits) {
    for (;; pause()) {
        size_t found = 0;
        bool any_counts = false;
        for (size_t i = 0; i < watch.count && found < most; ++i) {
            if (!watch.counts(i)) continue;
            any_counts = true;
            if (is_met(watch, i)) indices[found++] = i;
        }
        if (found != 0 || !any_counts || !waits) return found;
    }
}

// SIZE_MAX if there is none.
template <typename T>
static __device__ inline size_t first_met(const Watch<T>& watch, bool waits) {
    size_t index = SIZE_MAX;
    find_met(watch, &index, 1, waits);
    return index;
}

}  // namespace farside::kernel
