/* Part of shmem.h: the type-generic routines, as C++ overloads. */
#ifndef FARSIDE_SHMEM_OVERLOADS_H
#define FARSIDE_SHMEM_OVERLOADS_H

#include "types.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"

/* The program may include shmem.h inside extern "C". */
extern "C++" {

/* clang-format off */
#define FARSIDE_OVERLOAD_AS(R, generic, typed, parameters, arguments) \
    inline R shmem##generic parameters { return shmem##typed arguments; }
#define FARSIDE_OVERLOAD(R, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD_AS(R, op, N##op, parameters, arguments)
#define FARSIDE_OVERLOAD_CTX(R, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD(R, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD(R, _ctx##N, op, (shmem_ctx_t ctx, FARSIDE_SHMEM_LIST parameters), \
        (ctx, FARSIDE_SHMEM_LIST arguments))

/* RMA */
#define FARSIDE_OVERLOAD_TRANSFER(T, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD_CTX(void, N, op, (T* dest, const T* source, FARSIDE_SHMEM_LIST parameters, int pe), \
        (dest, source, FARSIDE_SHMEM_LIST arguments, pe))
#define FARSIDE_OVERLOAD_DIRECTION(T, N, plain, by_element, by_block) \
    FARSIDE_OVERLOAD_TRANSFER(T, N, plain, (size_t nelems), (nelems)) \
    FARSIDE_OVERLOAD_TRANSFER(T, N, plain##_nbi, (size_t nelems), (nelems)) \
    FARSIDE_OVERLOAD_TRANSFER(T, N, by_element, (ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
        (dst, sst, nelems)) \
    FARSIDE_OVERLOAD_TRANSFER(T, N, by_block, \
        (ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks), (dst, sst, bsize, nblocks))
#define FARSIDE_OVERLOAD_SIGNAL(T, N, op) \
    FARSIDE_OVERLOAD_TRANSFER(T, N, op, (size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op), \
        (nelems, sig_addr, signal, sig_op))
#define FARSIDE_OVERLOAD_RMA(T, N, A) \
    FARSIDE_OVERLOAD_CTX(void, N, _p, (T* dest, T value, int pe), (dest, value, pe)) \
    FARSIDE_OVERLOAD_CTX(T, N, _g, (const T* source, int pe), (source, pe)) \
    FARSIDE_OVERLOAD_DIRECTION(T, N, _put, _iput, _ibput) \
    FARSIDE_OVERLOAD_DIRECTION(T, N, _get, _iget, _ibget) \
    FARSIDE_OVERLOAD_SIGNAL(T, N, _put_signal) \
    FARSIDE_OVERLOAD_SIGNAL(T, N, _put_signal_nbi)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_RMA, ~)

/* Atomics */
#define FARSIDE_OVERLOAD_FETCHING(T, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD_CTX(T, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD_CTX(void, N, op##_nbi, (T* fetch, FARSIDE_SHMEM_LIST parameters), \
        (fetch, FARSIDE_SHMEM_LIST arguments))
#define FARSIDE_OVERLOAD_UPDATE(T, N, op) \
    FARSIDE_OVERLOAD_CTX(void, N, _atomic##op, (T* dest, T value, int pe), (dest, value, pe)) \
    FARSIDE_OVERLOAD_FETCHING(T, N, _atomic_fetch##op, (T* dest, T value, int pe), (dest, value, pe))
#define FARSIDE_OVERLOAD_AMO(T, N, A) \
    FARSIDE_OVERLOAD_CTX(void, N, _atomic_inc, (T* dest, int pe), (dest, pe)) \
    FARSIDE_OVERLOAD_FETCHING(T, N, _atomic_fetch_inc, (T* dest, int pe), (dest, pe)) \
    FARSIDE_OVERLOAD_FETCHING(T, N, _atomic_compare_swap, (T* dest, T cond, T value, int pe), \
        (dest, cond, value, pe))
#define FARSIDE_OVERLOAD_EXTENDED_AMO(T, N, A) \
    FARSIDE_OVERLOAD_CTX(void, N, _atomic_set, (T* dest, T value, int pe), (dest, value, pe)) \
    FARSIDE_OVERLOAD_FETCHING(T, N, _atomic_fetch, (const T* source, int pe), (source, pe)) \
    FARSIDE_OVERLOAD_FETCHING(T, N, _atomic_swap, (T* dest, T value, int pe), (dest, value, pe))
FARSIDE_SHMEM_AMO_DISTINCT(FARSIDE_OVERLOAD_AMO, ~)
FARSIDE_SHMEM_EXTENDED_AMO_DISTINCT(FARSIDE_OVERLOAD_EXTENDED_AMO, ~)
FARSIDE_SHMEM_AMO_DISTINCT(FARSIDE_OVERLOAD_UPDATE, _add)
FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(FARSIDE_OVERLOAD_UPDATE, _and)
FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(FARSIDE_OVERLOAD_UPDATE, _or)
FARSIDE_SHMEM_BITWISE_AMO_DISTINCT(FARSIDE_OVERLOAD_UPDATE, _xor)

/* Wait and test. For long, shmem_wait_until is the deprecated C routine. */
#define FARSIDE_OVERLOAD_WAIT(T, N, A) \
    FARSIDE_OVERLOAD(void, N, _wait_until, (T* ivar, int cmp, T cmp_value), (ivar, cmp, cmp_value))
#define FARSIDE_OVERLOAD_TEST(T, N, A) \
    FARSIDE_OVERLOAD(int, N, _test, (T* ivar, int cmp, T cmp_value), (ivar, cmp, cmp_value))
#define FARSIDE_OVERLOAD_SET(T, R, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD(R, N, op, \
        (T* ivars, FARSIDE_SHMEM_LIST parameters, const int* status, int cmp, T cmp_value), \
        (ivars, FARSIDE_SHMEM_LIST arguments, status, cmp, cmp_value)) \
    FARSIDE_OVERLOAD(R, N, op##_vector, \
        (T* ivars, FARSIDE_SHMEM_LIST parameters, const int* status, int cmp, const T* cmp_values), \
        (ivars, FARSIDE_SHMEM_LIST arguments, status, cmp, cmp_values))
#define FARSIDE_OVERLOAD_SETS(T, R, N, op) \
    FARSIDE_OVERLOAD_SET(T, R, N, op##_all, (size_t nelems), (nelems)) \
    FARSIDE_OVERLOAD_SET(T, size_t, N, op##_any, (size_t nelems), (nelems)) \
    FARSIDE_OVERLOAD_SET(T, size_t, N, op##_some, (size_t nelems, size_t* indices), (nelems, indices))
#define FARSIDE_OVERLOAD_WAIT_SETS(T, N, A) \
    FARSIDE_OVERLOAD_SETS(T, void, N, _wait_until) FARSIDE_OVERLOAD_SETS(T, int, N, _test)
FARSIDE_SHMEM_SHORTS(FARSIDE_OVERLOAD_WAIT, ~)
FARSIDE_SHMEM_UNSIGNED(FARSIDE_OVERLOAD_WAIT, ~)
FARSIDE_OVERLOAD_WAIT(int, _int, ~)
FARSIDE_OVERLOAD_WAIT(long long, _longlong, ~)
FARSIDE_SHMEM_WAIT_DISTINCT(FARSIDE_OVERLOAD_TEST, ~)
FARSIDE_SHMEM_WAIT_DISTINCT(FARSIDE_OVERLOAD_WAIT_SETS, ~)

/* Collectives */
#define FARSIDE_OVERLOAD_ON_TEAM(T, N, op, parameters, arguments) \
    FARSIDE_OVERLOAD(int, N, op, \
        (shmem_team_t team, T* dest, const T* source, FARSIDE_SHMEM_LIST parameters), \
        (team, dest, source, FARSIDE_SHMEM_LIST arguments))
#define FARSIDE_OVERLOAD_COLLECTIVE(T, N, op) FARSIDE_OVERLOAD_ON_TEAM(T, N, op, (size_t nelems), (nelems))
#define FARSIDE_OVERLOAD_COLLECTIVES(T, N, A) \
    FARSIDE_OVERLOAD_ON_TEAM(T, N, _broadcast, (size_t nelems, int PE_root), (nelems, PE_root)) \
    FARSIDE_OVERLOAD_ON_TEAM(T, N, _alltoalls, (ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
        (dst, sst, nelems))
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVES, ~)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _collect)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _fcollect)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _alltoall)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _min_reduce)
FARSIDE_SHMEM_RMA_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _max_reduce)
FARSIDE_SHMEM_ARITHMETIC_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _sum_reduce)
FARSIDE_SHMEM_ARITHMETIC_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _prod_reduce)
FARSIDE_SHMEM_ARITHMETIC_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _sum_inscan)
FARSIDE_SHMEM_ARITHMETIC_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _sum_exscan)
FARSIDE_SHMEM_BITWISE_REDUCE_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _and_reduce)
FARSIDE_SHMEM_BITWISE_REDUCE_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _or_reduce)
FARSIDE_SHMEM_BITWISE_REDUCE_DISTINCT(FARSIDE_OVERLOAD_COLLECTIVE, _xor_reduce)

/* These have a C routine of the same name, with fewer or more arguments. */
FARSIDE_OVERLOAD(int, _team, _sync, (shmem_team_t team), (team))
FARSIDE_OVERLOAD(void, _ctx, _signal_add, (shmem_ctx_t ctx, uint64_t* sig_addr, uint64_t signal, int pe),
    (ctx, sig_addr, signal, pe))
FARSIDE_OVERLOAD(void, _ctx, _signal_set, (shmem_ctx_t ctx, uint64_t* sig_addr, uint64_t signal, int pe),
    (ctx, sig_addr, signal, pe))

/* Deprecated */
#define FARSIDE_OVERLOAD_OLD_AMO(T, N, A) \
    FARSIDE_OVERLOAD_AS(T, _cswap, N##_atomic_compare_swap, (T* dest, T cond, T value, int pe), (dest, cond, value, pe)) \
    FARSIDE_OVERLOAD_AS(T, _finc, N##_atomic_fetch_inc, (T* dest, int pe), (dest, pe)) \
    FARSIDE_OVERLOAD_AS(void, _inc, N##_atomic_inc, (T* dest, int pe), (dest, pe)) \
    FARSIDE_OVERLOAD_AS(T, _fadd, N##_atomic_fetch_add, (T* dest, T value, int pe), (dest, value, pe)) \
    FARSIDE_OVERLOAD_AS(void, _add, N##_atomic_add, (T* dest, T value, int pe), (dest, value, pe))
#define FARSIDE_OVERLOAD_OLD_EXTENDED_AMO(T, N, A) \
    FARSIDE_OVERLOAD_AS(T, _fetch, N##_atomic_fetch, (const T* source, int pe), (source, pe)) \
    FARSIDE_OVERLOAD_AS(void, _set, N##_atomic_set, (T* dest, T value, int pe), (dest, value, pe)) \
    FARSIDE_OVERLOAD_AS(T, _swap, N##_atomic_swap, (T* dest, T value, int pe), (dest, value, pe))
FARSIDE_SHMEM_AMO_DISTINCT(FARSIDE_OVERLOAD_OLD_AMO, ~)
FARSIDE_SHMEM_EXTENDED_AMO_DISTINCT(FARSIDE_OVERLOAD_OLD_EXTENDED_AMO, ~)
/* clang-format on */

} /* extern "C++" */

#pragma GCC diagnostic pop

#endif
