// How a kernel's threads share words with the rest of the system, and work with each other.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <cuda/atomic>
#include <type_traits>

#include "state.h"

namespace farside::kernel {

template <typename T>
using Bits =
    std::conditional_t<sizeof(T) == 8, uint64_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;

template <typename To, typename From>
__device__ inline To same_bits(From value) {
    static_assert(sizeof(To) == sizeof value);
    To result{};
    memcpy(static_cast<void*>(&result), &value, sizeof result);
    return result;
}

// Other GPUs and the host see it too.
template <typename Word>
using SystemWord = cuda::atomic_ref<Word, cuda::thread_scope_system>;
// Only this GPU does.
template <typename Word>
using GpuWord = cuda::atomic_ref<Word, cuda::thread_scope_device>;

// Not every CUDA has atomic references to short words. There, a volatile access serves as well.
#ifdef __CUDACC__
inline constexpr size_t narrowest_atomic = 4;
#else
inline constexpr size_t narrowest_atomic = 1;
#endif

// `order` is relaxed or acquire.
template <typename T>
__device__ inline T load(const T* from, cuda::memory_order order) {
    auto* const word = reinterpret_cast<Bits<T>*>(const_cast<T*>(from));
    if constexpr (sizeof(T) >= narrowest_atomic) {
        return same_bits<T>(SystemWord<Bits<T>>(*word).load(order));
    } else {
        const Bits<T> value = *static_cast<volatile Bits<T>*>(word);
        if (order != cuda::memory_order_relaxed) __threadfence_system();
        return same_bits<T>(value);
    }
}

// `order` is relaxed or release.
template <typename T>
__device__ inline void store(T* to, T value, cuda::memory_order order) {
    auto* const word = reinterpret_cast<Bits<T>*>(to);
    if constexpr (sizeof(T) >= narrowest_atomic) {
        SystemWord<Bits<T>>(*word).store(same_bits<Bits<T>>(value), order);
    } else {
        if (order != cuda::memory_order_relaxed) __threadfence_system();
        *static_cast<volatile Bits<T>*>(word) = same_bits<Bits<T>>(value);
    }
}

// Returns the old value. `order` is relaxed or seq_cst.
template <typename Word>
__device__ inline Word apply(Op op, void* mapped, Word operand, Word expected,
                             cuda::memory_order order) {
    const SystemWord<Word> word(*static_cast<Word*>(mapped));
    switch (op) {
        case Op::load:
            return word.load(order);
        case Op::store:
            word.store(operand, order);
            return 0;
        case Op::swap:
            return word.exchange(operand, order);
        case Op::compare_swap:
            word.compare_exchange_strong(expected, operand, order);
            return expected;
        case Op::add:
            return word.fetch_add(operand, order);
        case Op::bit_and:
            return word.fetch_and(operand, order);
        case Op::bit_or:
            return word.fetch_or(operand, order);
        default:
            return word.fetch_xor(operand, order);
    }
}

// Between two polls. It lets the rest of the warp run, which may be what we wait for.
__device__ inline void pause() { __nanosleep(20); }

// The threads that make one call together.
class Group {
  public:
    __device__ static Group thread() { return {Scope::thread, 0, 1}; }
    __device__ static Group block() {
        return {Scope::block,
                threadIdx.x + (blockDim.x * (threadIdx.y + (blockDim.y * threadIdx.z))),
                blockDim.x * blockDim.y * blockDim.z};
    }
    // A block's last may be short.
    __device__ static Group warp() {
        const Group all = block();
        const unsigned lane = all.rank() % lanes;
        const unsigned rest = all.size() - (all.rank() - lane);
        return {Scope::warp, lane, rest < lanes ? rest : lanes};
    }

    __device__ unsigned rank() const { return packed_ & 0xfff; }
    __device__ unsigned size() const { return packed_ >> 12 & 0xfff; }
    __device__ bool leads() const { return rank() == 0; }

    __device__ void sync() const {
        if (scope() == Scope::block) __syncthreads();
        if (scope() == Scope::warp) __syncwarp(UINT32_MAX >> (lanes - size()));
        asm volatile("" ::: "memory");
    }

    // A sync that tells all whether any has passed true.
    __device__ bool any(bool mine) const {
        if (scope() == Scope::block) return __syncthreads_or(mine ? 1 : 0) != 0;
        if (scope() == Scope::thread) return mine;
        sync();
        return __any_sync(UINT32_MAX >> (lanes - size()), mine ? 1 : 0) != 0;
    }

    // In the widest units that both addresses allow, with neighbouring threads on neighbouring
    // ones.
    template <typename Size>
    __device__ void copy(char* to, const char* from, Size bytes) const {
        const auto both = static_cast<unsigned>(reinterpret_cast<uintptr_t>(to) |
                                                reinterpret_cast<uintptr_t>(from));
        Size done = 0;
        if (both % 16 == 0) done = copy_units<Vector>(to, from, done, bytes);
        if (both % 8 == 0) done = copy_units<uint64_t>(to, from, done, bytes);
        if (both % 4 == 0) done = copy_units<uint32_t>(to, from, done, bytes);
        if (both % 2 == 0) done = copy_units<uint16_t>(to, from, done, bytes);
        copy_units<uint8_t>(to, from, done, bytes);
    }

  private:
    enum class Scope : uint8_t { thread, warp, block };
    static constexpr unsigned lanes = 32;
    struct alignas(16) Vector {
        uint64_t low;
        uint64_t high;
    };

    __device__ Group(Scope scope, unsigned rank, unsigned size)
        : packed_(static_cast<unsigned>(scope) << 24 | size << 12 | rank) {}
    __device__ Scope scope() const { return static_cast<Scope>(packed_ >> 24); }

    // Returns how far it has got.
    template <typename Unit, typename Size>
    // NOLINTNEXTLINE(*-non-const-parameter): it is written through a cast
    __device__ Size copy_units(char* to, const char* from, Size start, Size bytes) const {
        struct __attribute__((may_alias)) Any {
            Unit unit;
        };
        constexpr Size unit = sizeof(Unit);
        const Size end = bytes / unit;
        for (Size i = (start / unit) + rank(); i < end; i += size())
            reinterpret_cast<Any*>(to)[i] = reinterpret_cast<const Any*>(from)[i];
        return end * unit;
    }

    unsigned packed_;  // in one register
};

// The lanes of a warp that happen to be at one instruction together.
class Lanes {
  public:
    __device__ Lanes() : mask_(__activemask()) {}

    __device__ unsigned size() const { return static_cast<unsigned>(__popc(mask_)); }
    __device__ unsigned rank() const {
        return static_cast<unsigned>(__popc(mask_ & ((1U << Group::warp().rank()) - 1)));
    }
    __device__ void sync() const { __syncwarp(mask_); }
    __device__ uint64_t from_leader(uint64_t value) const {
        return __shfl_sync(mask_, value, __ffs(static_cast<int>(mask_)) - 1);
    }

  private:
    unsigned mask_;
};

}  // namespace farside::kernel
