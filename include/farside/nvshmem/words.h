// A kernel's operations on single words: values, atomics and signals.
#pragma once

#include "direct.h"

namespace farside::kernel {

template <typename T>
static __device__ inline void put_value(const char* routine, T* dest, T value, int pe) {
    const Place to = locate_word(routine, dest, pe);
    if (to.mapped == nullptr) {
        send_value(pe, to.offset, sizeof(T), same_bits<Bits<T>>(value));
    } else {
        store(reinterpret_cast<T*>(to.mapped), value, cuda::memory_order_relaxed);
    }
}

template <typename T>
static __device__ inline T get_value(const char* routine, const T* source, int pe) {
    const Place from = locate_word(routine, source, pe);
    if (pe == state().pe) help_staging();
    if (from.mapped != nullptr)
        return load(reinterpret_cast<const T*>(from.mapped), cuda::memory_order_relaxed);
    return same_bits<T>(static_cast<Bits<T>>(fetch_value(pe, from.offset, sizeof(T))));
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
    if (state().native_atomics || (op == Op::load && word.mapped != nullptr)) {
        if (op == Op::load) help_staging();
        return same_bits<T>(
            apply(op, word.mapped, operand_bits, expected_bits, cuda::memory_order_relaxed));
    }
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
    if (signal.word.mapped == nullptr || (signal.op == Op::add && !state().native_atomics)) {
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

// EFA has no atomics and keeps no order, so the proxy gives it once the NIC has completed that.
static __device__ __attribute__((noinline)) inline void give_after(Sent sent,
                                                                   const Signal& signal) {
    Request request = request_for(Request::Kind::signal_after, signal.word, sizeof(uint64_t),
                                  static_cast<uint64_t>(sent));
    request.op = signal.op;
    request.signal = static_cast<uint64_t>(&own_queue() - state().direct->queues);
    request.operand = signal.value;
    post(request);
}

}  // namespace farside::kernel
