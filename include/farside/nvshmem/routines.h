// NVSHMEM's names, over the untyped routines of the host and of kernels.
#pragma once

#include <cuda_runtime.h>

#include "host.h"
#include "streams.h"
#include "types.h"

// A stand-in for CUDA that runs kernels on the host defines EITHER itself.
#if defined(__CUDACC__) || defined(FARSIDE_NVSHMEM_EITHER)
#include "collectives.h"
#define FARSIDE_NVSHMEM_DEVICE(Result, name, parameters, ...) \
    static __device__ inline Result name parameters {         \
        namespace kernel = ::farside::kernel;                 \
        return static_cast<Result>(__VA_ARGS__);              \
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

#define FARSIDE_NVSHMEM_HOST(Result, name, parameters, ...) \
    static inline Result name parameters {                  \
        namespace kernel = ::farside::kernel;               \
        return static_cast<Result>(__VA_ARGS__);            \
    }
#define FARSIDE_NVSHMEM_BOTH(Result, name, parameters, in_kernel, on_host)      \
    static __host__ __device__ inline Result name parameters {                  \
        namespace kernel = ::farside::kernel;                                   \
        return static_cast<Result>(FARSIDE_NVSHMEM_EITHER(in_kernel, on_host)); \
    }

#define FARSIDE_NVSHMEM_LIST(...) __VA_ARGS__

// nvshmemx_NAME_warp, _block and _on_stream. `function` gets the arguments after the routine, and
// after the group if it has one.
#define FARSIDE_NVSHMEM_EXTENDED(Result, name, parameters, function, ...)                   \
    FARSIDE_NVSHMEM_DEVICE(Result, nvshmemx_##name##_warp, parameters,                      \
                           kernel::function(__func__, kernel::Group::warp(), __VA_ARGS__))  \
    FARSIDE_NVSHMEM_DEVICE(Result, nvshmemx_##name##_block, parameters,                     \
                           kernel::function(__func__, kernel::Group::block(), __VA_ARGS__)) \
    FARSIDE_NVSHMEM_HOST(Result, nvshmemx_##name##_on_stream,                               \
                         (FARSIDE_NVSHMEM_LIST parameters, cudaStream_t stream),            \
                         kernel::on_stream::function(__func__, __VA_ARGS__, stream))

namespace farside::kernel {

template <typename T>
T get_value_on_host(const char* routine, const T* source, int pe) {
    T value{};
    farside_nvshmem_get(routine, &value, source, sizeof value, pe, true);
    return value;
}

}  // namespace farside::kernel

// The job and its teams.

static __host__ __device__ inline void nvshmem_info_get_version(int* major, int* minor) {
    *major = NVSHMEM_MAJOR_VERSION;
    *minor = NVSHMEM_MINOR_VERSION;
}
static __host__ __device__ inline void nvshmem_info_get_name(char* name) {
    const char* from = NVSHMEM_VENDOR_STRING;
    while ((*name++ = *from++) != 0) continue;  // NOLINT(*-inc-dec-in-conditions, *-redundant-*)
}

FARSIDE_NVSHMEM_BOTH(int, nvshmem_my_pe, (), kernel::ready(__func__).pe,
                     farside_nvshmem_rank(__func__, NVSHMEM_TEAM_WORLD))
FARSIDE_NVSHMEM_BOTH(int, nvshmem_n_pes, (), kernel::ready(__func__).pes,
                     farside_nvshmem_size(__func__, NVSHMEM_TEAM_WORLD))
FARSIDE_NVSHMEM_BOTH(int, nvshmem_team_my_pe, (nvshmem_team_t team),
                     kernel::rank_in(__func__, team), farside_nvshmem_rank(__func__, team))
FARSIDE_NVSHMEM_BOTH(int, nvshmem_team_n_pes, (nvshmem_team_t team),
                     kernel::size_of(__func__, team), farside_nvshmem_size(__func__, team))
FARSIDE_NVSHMEM_BOTH(int, nvshmem_team_translate_pe,
                     (nvshmem_team_t from, int pe, nvshmem_team_t to),
                     kernel::translate(__func__, from, pe, to),
                     farside_nvshmem_translate(__func__, from, pe, to))
FARSIDE_NVSHMEM_BOTH(void*, nvshmem_ptr, (const void* address, int pe),
                     kernel::pointer(__func__, address, pe),
                     farside_nvshmem_pointer(__func__, address, pe))
FARSIDE_NVSHMEM_BOTH(void, nvshmem_global_exit, (int status),
                     kernel::raise_alarm(__func__, kernel::Alarm::Kind::exit, status),
                     farside_nvshmem_exit(__func__, status))

// Order.

FARSIDE_NVSHMEM_BOTH(void, nvshmem_fence, (), kernel::fence(__func__),
                     farside_nvshmem_fence(__func__))
FARSIDE_NVSHMEM_BOTH(void, nvshmem_quiet, (), kernel::quiet(__func__, kernel::Group::thread()),
                     farside_nvshmem_quiet(__func__))
FARSIDE_NVSHMEM_HOST(void, nvshmemx_quiet_on_stream, (cudaStream_t stream),
                     kernel::on_stream::quiet(__func__, stream))

#define FARSIDE_NVSHMEM_SYNC(name, quiets)                                              \
    FARSIDE_NVSHMEM_BOTH(int, nvshmem_##name, (nvshmem_team_t team),                    \
                         kernel::sync(__func__, kernel::Group::thread(), team, quiets), \
                         farside_nvshmem_sync(__func__, team, quiets))                  \
    FARSIDE_NVSHMEM_EXTENDED(int, name, (nvshmem_team_t team), sync, team, quiets)
FARSIDE_NVSHMEM_SYNC(barrier, true)
FARSIDE_NVSHMEM_SYNC(team_sync, false)
FARSIDE_NVSHMEM_SYNC(sync, false)

#define FARSIDE_NVSHMEM_SYNC_ALL(name, quiets)                                       \
    FARSIDE_NVSHMEM_BOTH(                                                            \
        void, nvshmem_##name, (),                                                    \
        kernel::sync(__func__, kernel::Group::thread(), NVSHMEM_TEAM_WORLD, quiets), \
        farside_nvshmem_sync(__func__, NVSHMEM_TEAM_WORLD, quiets))                  \
    FARSIDE_NVSHMEM_DEVICE(                                                          \
        void, nvshmemx_##name##_warp, (),                                            \
        kernel::sync(__func__, kernel::Group::warp(), NVSHMEM_TEAM_WORLD, quiets))   \
    FARSIDE_NVSHMEM_DEVICE(                                                          \
        void, nvshmemx_##name##_block, (),                                           \
        kernel::sync(__func__, kernel::Group::block(), NVSHMEM_TEAM_WORLD, quiets))  \
    FARSIDE_NVSHMEM_HOST(void, nvshmemx_##name##_on_stream, (cudaStream_t stream),   \
                         kernel::on_stream::sync(__func__, NVSHMEM_TEAM_WORLD, quiets, stream))
FARSIDE_NVSHMEM_SYNC_ALL(barrier_all, true)
FARSIDE_NVSHMEM_SYNC_ALL(sync_all, false)

// Puts and gets.

#define FARSIDE_NVSHMEM_TRANSFER(name, function, T, size, blocking)                               \
    FARSIDE_NVSHMEM_BOTH(void, nvshmem_##name, (T * dest, const T* source, size_t count, int pe), \
                         kernel::function(__func__, kernel::Group::thread(), dest, source,        \
                                          kernel::bytes_of(count, size), pe, blocking),           \
                         farside_nvshmem_##function(__func__, dest, source,                       \
                                                    kernel::bytes_of(count, size), pe, blocking)) \
    FARSIDE_NVSHMEM_EXTENDED(void, name, (T * dest, const T* source, size_t count, int pe),       \
                             function, dest, source, kernel::bytes_of(count, size), pe, blocking)

#define FARSIDE_NVSHMEM_PUT_SIGNAL(name, T, size, blocking)                                        \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        void, nvshmem_##name,                                                                      \
        (T * dest, const T* source, size_t count, uint64_t* word, uint64_t value, int op, int pe), \
        kernel::put_signal(__func__, kernel::Group::thread(), dest, source,                        \
                           kernel::bytes_of(count, size), word, value, op, pe, blocking))          \
    FARSIDE_NVSHMEM_EXTENDED(                                                                      \
        void, name,                                                                                \
        (T * dest, const T* source, size_t count, uint64_t* word, uint64_t value, int op, int pe), \
        put_signal, dest, source, kernel::bytes_of(count, size), word, value, op, pe, blocking)

#define FARSIDE_NVSHMEM_TRANSFERS(put_name, get_name, T, size)    \
    FARSIDE_NVSHMEM_TRANSFER(put_name, put, T, size, true)        \
    FARSIDE_NVSHMEM_TRANSFER(put_name##_nbi, put, T, size, false) \
    FARSIDE_NVSHMEM_TRANSFER(get_name, get, T, size, true)        \
    FARSIDE_NVSHMEM_TRANSFER(get_name##_nbi, get, T, size, false) \
    FARSIDE_NVSHMEM_PUT_SIGNAL(put_name##_signal, T, size, true)  \
    FARSIDE_NVSHMEM_PUT_SIGNAL(put_name##_signal_nbi, T, size, false)
FARSIDE_NVSHMEM_TRANSFERS(putmem, getmem, void, 1)
FARSIDE_NVSHMEM_TRANSFERS(put8, get8, void, 1)
FARSIDE_NVSHMEM_TRANSFERS(put16, get16, void, 2)
FARSIDE_NVSHMEM_TRANSFERS(put32, get32, void, 4)
FARSIDE_NVSHMEM_TRANSFERS(put64, get64, void, 8)
FARSIDE_NVSHMEM_TRANSFERS(put128, get128, void, 16)

#define FARSIDE_NVSHMEM_TYPED_TRANSFERS(type, T)                                               \
    FARSIDE_NVSHMEM_TRANSFERS(type##_put, type##_get, T, sizeof(T))                            \
    FARSIDE_NVSHMEM_BOTH(void, nvshmem_##type##_p, (T * dest, T value, int pe),                \
                         kernel::put_value(__func__, dest, value, pe),                         \
                         farside_nvshmem_put(__func__, dest, &value, sizeof value, pe, true))  \
    FARSIDE_NVSHMEM_BOTH(T, nvshmem_##type##_g, (const T* source, int pe),                     \
                         kernel::get_value(__func__, source, pe),                              \
                         kernel::get_value_on_host(__func__, source, pe))                      \
    FARSIDE_NVSHMEM_HOST(                                                                      \
        void, nvshmemx_##type##_p_on_stream, (T * dest, T value, int pe, cudaStream_t stream), \
        kernel::on_stream::put_value(__func__, dest, &value, sizeof value, pe, stream))
FARSIDE_NVSHMEM_TYPES(FARSIDE_NVSHMEM_TYPED_TRANSFERS)

// Atomics.

#define FARSIDE_NVSHMEM_UPDATE(type, T, name, op)                                             \
    FARSIDE_NVSHMEM_DEVICE(void, nvshmem_##type##_atomic_##name, (T * dest, T value, int pe), \
                           kernel::atomic(__func__, kernel::Op::op, false, dest, pe, value))
#define FARSIDE_NVSHMEM_FETCHING(type, T, name, op)                                        \
    FARSIDE_NVSHMEM_DEVICE(T, nvshmem_##type##_atomic_##name, (T * dest, T value, int pe), \
                           kernel::atomic(__func__, kernel::Op::op, true, dest, pe, value))

#define FARSIDE_NVSHMEM_MOVES(type, T)                                                   \
    FARSIDE_NVSHMEM_DEVICE(T, nvshmem_##type##_atomic_fetch, (const T* source, int pe),  \
                           kernel::atomic(__func__, kernel::Op::load, true, source, pe)) \
    FARSIDE_NVSHMEM_UPDATE(type, T, set, store)                                          \
    FARSIDE_NVSHMEM_FETCHING(type, T, swap, swap)
FARSIDE_NVSHMEM_REAL_TYPES(FARSIDE_NVSHMEM_MOVES)

#define FARSIDE_NVSHMEM_ARITHMETIC(type, T)                                                  \
    FARSIDE_NVSHMEM_MOVES(type, T)                                                           \
    FARSIDE_NVSHMEM_UPDATE(type, T, add, add)                                                \
    FARSIDE_NVSHMEM_FETCHING(type, T, fetch_add, add)                                        \
    FARSIDE_NVSHMEM_DEVICE(void, nvshmem_##type##_atomic_inc, (T * dest, int pe),            \
                           kernel::atomic<T>(__func__, kernel::Op::add, false, dest, pe, 1)) \
    FARSIDE_NVSHMEM_DEVICE(T, nvshmem_##type##_atomic_fetch_inc, (T * dest, int pe),         \
                           kernel::atomic<T>(__func__, kernel::Op::add, true, dest, pe, 1))  \
    FARSIDE_NVSHMEM_DEVICE(                                                                  \
        T, nvshmem_##type##_atomic_compare_swap, (T * dest, T expected, T value, int pe),    \
        kernel::atomic(__func__, kernel::Op::compare_swap, true, dest, pe, value, expected))
FARSIDE_NVSHMEM_ATOMIC_TYPES(FARSIDE_NVSHMEM_ARITHMETIC)

// `and`, `or` and `xor` are operators, and cannot be pasted alone.
#define FARSIDE_NVSHMEM_BITWISE(type, T, update, fetching, op)                               \
    FARSIDE_NVSHMEM_DEVICE(void, nvshmem_##type##_##update, (T * dest, T value, int pe),     \
                           kernel::atomic(__func__, kernel::Op::op, false, dest, pe, value)) \
    FARSIDE_NVSHMEM_FETCHING(type, T, fetching, op)
#define FARSIDE_NVSHMEM_LOGIC(type, T)                               \
    FARSIDE_NVSHMEM_BITWISE(type, T, atomic_and, fetch_and, bit_and) \
    FARSIDE_NVSHMEM_BITWISE(type, T, atomic_or, fetch_or, bit_or)    \
    FARSIDE_NVSHMEM_BITWISE(type, T, atomic_xor, fetch_xor, bit_xor)
FARSIDE_NVSHMEM_BITWISE_ATOMIC_TYPES(FARSIDE_NVSHMEM_LOGIC)

// Signals, waits and tests.

FARSIDE_NVSHMEM_DEVICE(void, nvshmemx_signal_op, (uint64_t* word, uint64_t value, int op, int pe),
                       kernel::give(kernel::signal_for(__func__, word, value, op, pe)))
FARSIDE_NVSHMEM_HOST(void, nvshmemx_signal_op_on_stream,
                     (uint64_t* word, uint64_t value, int op, int pe, cudaStream_t stream),
                     kernel::on_stream::put_signal(__func__, word, word, 0, word, value, op, pe,
                                                   false, stream))
FARSIDE_NVSHMEM_BOTH(uint64_t, nvshmem_signal_fetch, (const uint64_t* word),
                     kernel::wait_until<uint64_t>(__func__, word, NVSHMEM_CMP_GE, 0),
                     kernel::get_value_on_host(__func__, word,
                                               farside_nvshmem_rank(__func__, NVSHMEM_TEAM_WORLD)))
FARSIDE_NVSHMEM_DEVICE(uint64_t, nvshmem_signal_wait_until,
                       (uint64_t* word, int comparison, uint64_t value),
                       kernel::wait_until(__func__, word, comparison, value))
FARSIDE_NVSHMEM_HOST(void, nvshmemx_signal_wait_until_on_stream,
                     (uint64_t* word, int comparison, uint64_t value, cudaStream_t stream),
                     kernel::on_stream::wait_for_signal(__func__, word, comparison, value, stream))

#define FARSIDE_NVSHMEM_WATCH kernel::watch(__func__, words, count, ignored, comparison, value)
#define FARSIDE_NVSHMEM_WATCHES(name, T, All, waits)                                               \
    FARSIDE_NVSHMEM_DEVICE(All, name##_all,                                                        \
                           (T * words, size_t count, const int* ignored, int comparison, T value), \
                           kernel::all_are_met(FARSIDE_NVSHMEM_WATCH, waits))                      \
    FARSIDE_NVSHMEM_DEVICE(size_t, name##_any,                                                     \
                           (T * words, size_t count, const int* ignored, int comparison, T value), \
                           kernel::first_met(FARSIDE_NVSHMEM_WATCH, waits))                        \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        size_t, name##_some,                                                                       \
        (T * words, size_t count, size_t* indices, const int* ignored, int comparison, T value),   \
        kernel::find_met(FARSIDE_NVSHMEM_WATCH, indices, count, waits))
#define FARSIDE_NVSHMEM_WAITS(type, T)                                                             \
    FARSIDE_NVSHMEM_DEVICE(void, nvshmem_##type##_wait_until, (T * word, int comparison, T value), \
                           kernel::wait_until(__func__, word, comparison, value))                  \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        int, nvshmem_##type##_test, (T * word, int comparison, T value),                           \
        kernel::is_met(kernel::watch(__func__, word, 1, nullptr, comparison, value), 0))           \
    FARSIDE_NVSHMEM_WATCHES(nvshmem_##type##_wait_until, T, void, true)                            \
    FARSIDE_NVSHMEM_WATCHES(nvshmem_##type##_test, T, int, false)
FARSIDE_NVSHMEM_WAIT_TYPES(FARSIDE_NVSHMEM_WAITS)

// Collectives.

#define FARSIDE_NVSHMEM_COLLECTIVE(name, parameters, function, ...)                                \
    FARSIDE_NVSHMEM_BOTH(int, nvshmem_##name, parameters,                                          \
                         kernel::function(__func__, kernel::Group::thread(), __VA_ARGS__),         \
                         (kernel::on_stream::function(__func__, __VA_ARGS__, cudaStreamPerThread), \
                          kernel::on_stream::finish(__func__)))                                    \
    FARSIDE_NVSHMEM_EXTENDED(int, name, parameters, function, __VA_ARGS__)

#define FARSIDE_NVSHMEM_EXCHANGES(prefix, suffix, T, size)                                      \
    FARSIDE_NVSHMEM_COLLECTIVE(                                                                 \
        prefix##broadcast##suffix,                                                              \
        (nvshmem_team_t team, T * dest, const T* source, size_t count, int root), exchange,     \
        kernel::Collective::broadcast, team, dest, source, kernel::bytes_of(count, size), root) \
    FARSIDE_NVSHMEM_COLLECTIVE(prefix##fcollect##suffix,                                        \
                               (nvshmem_team_t team, T * dest, const T* source, size_t count),  \
                               exchange, kernel::Collective::fcollect, team, dest, source,      \
                               kernel::bytes_of(count, size), 0)                                \
    FARSIDE_NVSHMEM_COLLECTIVE(prefix##alltoall##suffix,                                        \
                               (nvshmem_team_t team, T * dest, const T* source, size_t count),  \
                               exchange, kernel::Collective::alltoall, team, dest, source,      \
                               kernel::bytes_of(count, size), 0)
FARSIDE_NVSHMEM_EXCHANGES(, mem, void, 1)

#define FARSIDE_NVSHMEM_REDUCTION(name, T, op)                                                 \
    FARSIDE_NVSHMEM_COLLECTIVE(name,                                                           \
                               (nvshmem_team_t team, T * dest, const T* source, size_t count), \
                               reduce, kernel::Reduction::op, team, dest, source, count)
#define FARSIDE_NVSHMEM_TYPED_COLLECTIVES(type, T)         \
    FARSIDE_NVSHMEM_EXCHANGES(type##_, , T, sizeof(T))     \
    FARSIDE_NVSHMEM_REDUCTION(type##_sum_reduce, T, sum)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_prod_reduce, T, prod) \
    FARSIDE_NVSHMEM_REDUCTION(type##_max_reduce, T, max)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_min_reduce, T, min)
FARSIDE_NVSHMEM_TYPES(FARSIDE_NVSHMEM_TYPED_COLLECTIVES)

#define FARSIDE_NVSHMEM_BITWISE_REDUCTIONS(type, T)          \
    FARSIDE_NVSHMEM_REDUCTION(type##_and_reduce, T, bit_and) \
    FARSIDE_NVSHMEM_REDUCTION(type##_or_reduce, T, bit_or)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_xor_reduce, T, bit_xor)
FARSIDE_NVSHMEM_INTEGER_TYPES(FARSIDE_NVSHMEM_BITWISE_REDUCTIONS)
