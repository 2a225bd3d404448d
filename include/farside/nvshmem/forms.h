// The forms that a routine takes: in a kernel, for a warp or a block, on the host and on a stream.
#pragma once

#include "streams.h"

// A stand-in for CUDA that runs kernels on the host defines EITHER itself.
#if defined(__CUDACC__) || defined(FARSIDE_NVSHMEM_EITHER)
#include "reductions.h"
#include "waits.h"
#define FARSIDE_NVSHMEM_DEVICE(Type, name, parameters, ...) \
    static __device__ inline Type name parameters {         \
        namespace kernel = ::farside::kernel;               \
        return static_cast<Type>(__VA_ARGS__);              \
    }
#else
#define FARSIDE_NVSHMEM_DEVICE(...)
#endif

#ifndef FARSIDE_NVSHMEM_EITHER
#ifdef __CUDA_ARCH__
#define FARSIDE_NVSHMEM_EITHER(in_kernel, on_host) in_kernel
#else
#define FARSIDE_NVSHMEM_EITHER(in_kernel, on_host) on_host
#endif
#endif

// The library compiles the host's routines once more as symbols, for bindings to other languages.
#ifndef FARSIDE_NVSHMEM_LINKAGE
#define FARSIDE_NVSHMEM_LINKAGE static inline
#endif

#define FARSIDE_NVSHMEM_HOST(Type, name, parameters, ...) \
    FARSIDE_NVSHMEM_LINKAGE Type name parameters {        \
        namespace kernel = ::farside::kernel;             \
        return static_cast<Type>(__VA_ARGS__);            \
    }
#define FARSIDE_NVSHMEM_BOTH(Type, name, parameters, in_kernel, on_host)      \
    FARSIDE_NVSHMEM_LINKAGE FARSIDE_NVSHMEM_ANYWHERE Type name parameters {   \
        namespace kernel = ::farside::kernel;                                 \
        return static_cast<Type>(FARSIDE_NVSHMEM_EITHER(in_kernel, on_host)); \
    }

#define FARSIDE_NVSHMEM_LIST(...) __VA_ARGS__

// nvshmemx_NAME_on_stream, which enqueues that command.
#define FARSIDE_NVSHMEM_ON_STREAM(Type, name, parameters, ...)                   \
    FARSIDE_NVSHMEM_HOST(Type, nvshmemx_##name##_on_stream,                      \
                         (FARSIDE_NVSHMEM_LIST parameters, cudaStream_t stream), \
                         kernel::command::enqueue(__func__, kernel::command::__VA_ARGS__, stream))

// nvshmemx_NAME_warp, _block and _on_stream. In a kernel, `function` gets the arguments after the
// routine and the group.
#define FARSIDE_NVSHMEM_EXTENDED(Type, name, parameters, function, ...)                     \
    FARSIDE_NVSHMEM_DEVICE(Type, nvshmemx_##name##_warp, parameters,                        \
                           kernel::function(__func__, kernel::Group::warp(), __VA_ARGS__))  \
    FARSIDE_NVSHMEM_DEVICE(Type, nvshmemx_##name##_block, parameters,                       \
                           kernel::function(__func__, kernel::Group::block(), __VA_ARGS__)) \
    FARSIDE_NVSHMEM_ON_STREAM(Type, name, parameters, function(__VA_ARGS__))

namespace farside::kernel {

template <typename T>
T get_value_on_host(const char* routine, const T* source, int pe) {
    T value{};
    farside_nvshmem_get(routine, &value, source, sizeof value, pe, true);
    return value;
}

template <typename T>
T get_value_on_stream(const char* routine, const T* source, int pe, cudaStream_t stream) {
    T value{};
    command::run(routine, command::get(&value, source, sizeof value, pe, true), stream);
    return value;
}

template <typename T>
T atomic_on_host(const char* routine, Op op, bool fetches, const T* word, int pe, T operand = {},
                 T expected = {}) {
    const auto bits_of = [](T value) {
        uint64_t bits = 0;
        std::memcpy(&bits, &value, sizeof value);
        return bits;
    };
    T old{};
    farside_nvshmem_atomic(routine, op, word, sizeof old, pe, bits_of(operand), bits_of(expected),
                           fetches ? &old : nullptr);
    return old;
}

}  // namespace farside::kernel
