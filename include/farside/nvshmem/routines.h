// NVSHMEM's names, over the untyped routines of the host and of kernels.
#pragma once

// Programs count on NVIDIA's header to bring these.
#include <cuda.h>
#include <errno.h>   // NOLINT(*-deprecated-headers)
#include <stdlib.h>  // NOLINT(*-deprecated-headers)

#include "forms.h"
#include "types.h"

// NOLINTBEGIN(*-definitions-in-headers): the library makes its symbols for bindings from these

// The job and its teams.

FARSIDE_NVSHMEM_LINKAGE FARSIDE_NVSHMEM_ANYWHERE void nvshmem_info_get_version(int* major,
                                                                               int* minor) {
    *major = NVSHMEM_MAJOR_VERSION;
    *minor = NVSHMEM_MINOR_VERSION;
}
FARSIDE_NVSHMEM_LINKAGE FARSIDE_NVSHMEM_ANYWHERE void nvshmem_info_get_name(char* name) {
    const char* from = NVSHMEM_VENDOR_STRING;
    while ((*name++ = *from++) != 0) continue;  // NOLINT(*-inc-dec-in-conditions, *-redundant-*)
}
FARSIDE_NVSHMEM_LINKAGE FARSIDE_NVSHMEM_ANYWHERE void nvshmemx_vendor_get_version_info(int* major,
                                                                                       int* minor,
                                                                                       int* patch) {
    *major = NVSHMEM_VENDOR_MAJOR_VERSION;
    *minor = NVSHMEM_VENDOR_MINOR_VERSION;
    *patch = NVSHMEM_VENDOR_PATCH_VERSION;
}
// Null says that the team has no multicast, and none has.
FARSIDE_NVSHMEM_LINKAGE FARSIDE_NVSHMEM_ANYWHERE void* nvshmemx_mc_ptr(nvshmem_team_t /*team*/,
                                                                       const void* /*address*/) {
    return nullptr;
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
                     kernel::command::enqueue(__func__, {kernel::Command::Kind::quiet}, stream))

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
                         kernel::command::enqueue(                                   \
                             __func__, kernel::command::sync(NVSHMEM_TEAM_WORLD, quiets), stream))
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

#define FARSIDE_NVSHMEM_STRIDED(name, function, T, size)                                           \
    FARSIDE_NVSHMEM_BOTH(                                                                          \
        void, nvshmem_##name,                                                                      \
        (T * dest, const T* source, ptrdiff_t to, ptrdiff_t from, size_t count, int pe),           \
        kernel::function(__func__, kernel::Group::thread(), dest, source, {count, size, to, from}, \
                         pe),                                                                      \
        farside_nvshmem_##function(__func__, dest, source, {count, size, to, from}, pe))           \
    FARSIDE_NVSHMEM_EXTENDED(                                                                      \
        void, name,                                                                                \
        (T * dest, const T* source, ptrdiff_t to, ptrdiff_t from, size_t count, int pe), function, \
        dest, source, {count, size, to, from}, pe)

#define FARSIDE_NVSHMEM_SIZED_TRANSFERS(bits)                          \
    FARSIDE_NVSHMEM_TRANSFERS(put##bits, get##bits, void, (bits) / 8)  \
    FARSIDE_NVSHMEM_STRIDED(iput##bits, put_strided, void, (bits) / 8) \
    FARSIDE_NVSHMEM_STRIDED(iget##bits, get_strided, void, (bits) / 8)
FARSIDE_NVSHMEM_SIZED_TRANSFERS(8)
FARSIDE_NVSHMEM_SIZED_TRANSFERS(16)
FARSIDE_NVSHMEM_SIZED_TRANSFERS(32)
FARSIDE_NVSHMEM_SIZED_TRANSFERS(64)
FARSIDE_NVSHMEM_SIZED_TRANSFERS(128)

#define FARSIDE_NVSHMEM_TYPED_TRANSFERS(type, T)                                              \
    FARSIDE_NVSHMEM_TRANSFERS(type##_put, type##_get, T, sizeof(T))                           \
    FARSIDE_NVSHMEM_STRIDED(type##_iput, put_strided, T, sizeof(T))                           \
    FARSIDE_NVSHMEM_STRIDED(type##_iget, get_strided, T, sizeof(T))                           \
    FARSIDE_NVSHMEM_BOTH(void, nvshmem_##type##_p, (T * dest, T value, int pe),               \
                         kernel::put_value(__func__, dest, value, pe),                        \
                         farside_nvshmem_put(__func__, dest, &value, sizeof value, pe, true)) \
    FARSIDE_NVSHMEM_BOTH(T, nvshmem_##type##_g, (const T* source, int pe),                    \
                         kernel::get_value(__func__, source, pe),                             \
                         kernel::get_value_on_host(__func__, source, pe))                     \
    FARSIDE_NVSHMEM_ON_STREAM(void, type##_p, (T * dest, T value, int pe),                    \
                              put_value(dest, value, pe))                                     \
    FARSIDE_NVSHMEM_HOST(T, nvshmemx_##type##_g_on_stream,                                    \
                         (const T* source, int pe, cudaStream_t stream),                      \
                         kernel::get_value_on_stream(__func__, source, pe, stream))
FARSIDE_NVSHMEM_TYPES(FARSIDE_NVSHMEM_TYPED_TRANSFERS)
FARSIDE_NVSHMEM_HALF_TYPES(FARSIDE_NVSHMEM_TYPED_TRANSFERS)

// Atomics.

#define FARSIDE_NVSHMEM_ATOMIC(Type, T, name, parameters, op, ...)                       \
    FARSIDE_NVSHMEM_BOTH(                                                                \
        Type, name, parameters,                                                          \
        kernel::atomic<T>(__func__, kernel::Op::op, !std::is_void_v<Type>, __VA_ARGS__), \
        kernel::atomic_on_host<T>(__func__, kernel::Op::op, !std::is_void_v<Type>, __VA_ARGS__))
#define FARSIDE_NVSHMEM_UPDATE(Type, T, name, op) \
    FARSIDE_NVSHMEM_ATOMIC(Type, T, name, (T * dest, T value, int pe), op, dest, pe, value)

#define FARSIDE_NVSHMEM_MOVES(type, T)                                                           \
    FARSIDE_NVSHMEM_ATOMIC(T, T, nvshmem_##type##_atomic_fetch, (const T* source, int pe), load, \
                           source, pe)                                                           \
    FARSIDE_NVSHMEM_UPDATE(void, T, nvshmem_##type##_atomic_set, store)                          \
    FARSIDE_NVSHMEM_UPDATE(T, T, nvshmem_##type##_atomic_swap, swap)
FARSIDE_NVSHMEM_REAL_TYPES(FARSIDE_NVSHMEM_MOVES)

#define FARSIDE_NVSHMEM_ARITHMETIC(type, T)                                                        \
    FARSIDE_NVSHMEM_MOVES(type, T)                                                                 \
    FARSIDE_NVSHMEM_UPDATE(void, T, nvshmem_##type##_atomic_add, add)                              \
    FARSIDE_NVSHMEM_UPDATE(T, T, nvshmem_##type##_atomic_fetch_add, add)                           \
    FARSIDE_NVSHMEM_ATOMIC(void, T, nvshmem_##type##_atomic_inc, (T * dest, int pe), add, dest,    \
                           pe, 1)                                                                  \
    FARSIDE_NVSHMEM_ATOMIC(T, T, nvshmem_##type##_atomic_fetch_inc, (T * dest, int pe), add, dest, \
                           pe, 1)                                                                  \
    FARSIDE_NVSHMEM_ATOMIC(T, T, nvshmem_##type##_atomic_compare_swap,                             \
                           (T * dest, T expected, T value, int pe), compare_swap, dest, pe, value, \
                           expected)
FARSIDE_NVSHMEM_ATOMIC_TYPES(FARSIDE_NVSHMEM_ARITHMETIC)

#define FARSIDE_NVSHMEM_LOGIC(type, T)                                       \
    FARSIDE_NVSHMEM_UPDATE(void, T, nvshmem_##type##_atomic_and, bit_and)    \
    FARSIDE_NVSHMEM_UPDATE(void, T, nvshmem_##type##_atomic_or, bit_or)      \
    FARSIDE_NVSHMEM_UPDATE(void, T, nvshmem_##type##_atomic_xor, bit_xor)    \
    FARSIDE_NVSHMEM_UPDATE(T, T, nvshmem_##type##_atomic_fetch_and, bit_and) \
    FARSIDE_NVSHMEM_UPDATE(T, T, nvshmem_##type##_atomic_fetch_or, bit_or)   \
    FARSIDE_NVSHMEM_UPDATE(T, T, nvshmem_##type##_atomic_fetch_xor, bit_xor)
FARSIDE_NVSHMEM_BITWISE_ATOMIC_TYPES(FARSIDE_NVSHMEM_LOGIC)

// Signals, waits and tests.

FARSIDE_NVSHMEM_BOTH(void, nvshmemx_signal_op, (uint64_t* word, uint64_t value, int op, int pe),
                     kernel::give(kernel::signal_for(__func__, word, value, op, pe)),
                     farside_nvshmem_signal(__func__, word, value, op, pe))
FARSIDE_NVSHMEM_ON_STREAM(void, signal_op, (uint64_t* word, uint64_t value, int op, int pe),
                          put_signal(word, word, 0, word, value, op, pe, false))
FARSIDE_NVSHMEM_BOTH(uint64_t, nvshmem_signal_fetch, (const uint64_t* word),
                     kernel::fetch_signal(__func__, word),
                     kernel::get_value_on_host(__func__, word,
                                               farside_nvshmem_rank(__func__, NVSHMEM_TEAM_WORLD)))
FARSIDE_NVSHMEM_DEVICE(uint64_t, nvshmem_signal_wait_until,
                       (uint64_t* word, int comparison, uint64_t value),
                       kernel::wait_until(__func__, word, comparison, value))
FARSIDE_NVSHMEM_ON_STREAM(void, signal_wait_until, (uint64_t* word, int comparison, uint64_t value),
                          wait(word, 1, nullptr, comparison, value))

// `last` is the last parameter, and the rest are the watch's last arguments.
#define FARSIDE_NVSHMEM_WATCHES(name, suffix, T, All, waits, last, ...)                            \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        All, name##_all##suffix,                                                                   \
        (T * words, size_t count, const int* ignored, int comparison, last),                       \
        kernel::all_are_met(                                                                       \
            kernel::watch(__func__, words, count, ignored, comparison, __VA_ARGS__), waits))       \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        size_t, name##_any##suffix,                                                                \
        (T * words, size_t count, const int* ignored, int comparison, last),                       \
        kernel::first_met(kernel::watch(__func__, words, count, ignored, comparison, __VA_ARGS__), \
                          waits))                                                                  \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        size_t, name##_some##suffix,                                                               \
        (T * words, size_t count, size_t* indices, const int* ignored, int comparison, last),      \
        kernel::find_met(kernel::watch(__func__, words, count, ignored, comparison, __VA_ARGS__),  \
                         indices, count, waits))
#define FARSIDE_NVSHMEM_SETS(type, suffix, T, last, ...)                                           \
    FARSIDE_NVSHMEM_WATCHES(nvshmem_##type##_wait_until, suffix, T, void, true, last, __VA_ARGS__) \
    FARSIDE_NVSHMEM_WATCHES(nvshmem_##type##_test, suffix, T, int, false, last, __VA_ARGS__)       \
    FARSIDE_NVSHMEM_ON_STREAM(void, type##_wait_until_all##suffix,                                 \
                              (T * words, size_t count, const int* ignored, int comparison, last), \
                              wait(words, count, ignored, comparison, __VA_ARGS__))
#define FARSIDE_NVSHMEM_WAITS(type, T)                                                             \
    FARSIDE_NVSHMEM_DEVICE(void, nvshmem_##type##_wait_until, (T * word, int comparison, T value), \
                           kernel::wait_until(__func__, word, comparison, value))                  \
    FARSIDE_NVSHMEM_ON_STREAM(void, type##_wait_until, (T * word, int comparison, T value),        \
                              wait(word, 1, nullptr, comparison, value))                           \
    FARSIDE_NVSHMEM_DEVICE(                                                                        \
        int, nvshmem_##type##_test, (T * word, int comparison, T value),                           \
        kernel::all_are_met(kernel::watch(__func__, word, 1, nullptr, comparison, value), false))  \
    FARSIDE_NVSHMEM_SETS(type, , T, T value, value)                                                \
    FARSIDE_NVSHMEM_SETS(type, _vector, T, const T* values, static_cast<T>(0), values)
FARSIDE_NVSHMEM_WAIT_TYPES(FARSIDE_NVSHMEM_WAITS)

// Collectives.

#define FARSIDE_NVSHMEM_COLLECTIVE(name, parameters, function, ...)                             \
    FARSIDE_NVSHMEM_BOTH(int, nvshmem_##name, parameters,                                       \
                         kernel::function(__func__, kernel::Group::thread(), __VA_ARGS__),      \
                         kernel::command::run(__func__, kernel::command::function(__VA_ARGS__), \
                                              cudaStreamPerThread))                             \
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
    FARSIDE_NVSHMEM_COLLECTIVE(                                                                \
        name, (nvshmem_team_t team, T * dest, const T* source, size_t count), reduce,          \
        kernel::Reduction::op, kernel::Result::whole, team, dest, source, count)               \
    FARSIDE_NVSHMEM_COLLECTIVE(                                                                \
        name##scatter, (nvshmem_team_t team, T * dest, const T* source, size_t count), reduce, \
        kernel::Reduction::op, kernel::Result::scattered, team, dest, source, count)
#define FARSIDE_NVSHMEM_TYPED_COLLECTIVES(type, T)         \
    FARSIDE_NVSHMEM_EXCHANGES(type##_, , T, sizeof(T))     \
    FARSIDE_NVSHMEM_REDUCTION(type##_sum_reduce, T, sum)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_prod_reduce, T, prod) \
    FARSIDE_NVSHMEM_REDUCTION(type##_max_reduce, T, max)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_min_reduce, T, min)
FARSIDE_NVSHMEM_TYPES(FARSIDE_NVSHMEM_TYPED_COLLECTIVES)
FARSIDE_NVSHMEM_HALF_TYPES(FARSIDE_NVSHMEM_TYPED_COLLECTIVES)

#define FARSIDE_NVSHMEM_BITWISE_REDUCTIONS(type, T)          \
    FARSIDE_NVSHMEM_REDUCTION(type##_and_reduce, T, bit_and) \
    FARSIDE_NVSHMEM_REDUCTION(type##_or_reduce, T, bit_or)   \
    FARSIDE_NVSHMEM_REDUCTION(type##_xor_reduce, T, bit_xor)
FARSIDE_NVSHMEM_INTEGER_TYPES(FARSIDE_NVSHMEM_BITWISE_REDUCTIONS)

FARSIDE_NVSHMEM_DEVICE(int, nvshmemx_double2_maxloc_reduce_block,
                       (nvshmem_team_t team, double2* dest, const double2* source, size_t count),
                       kernel::reduce(__func__, kernel::Group::block(), kernel::Reduction::max,
                                      kernel::Result::whole, team, dest, source, count))
// NOLINTEND(*-definitions-in-headers)
