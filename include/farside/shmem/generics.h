/* Part of shmem.h: the C11 type-generic routines. The number of arguments tells whether the first
 * is a context, and the first pointer gives the type. */
#ifndef FARSIDE_SHMEM_GENERICS_H
#define FARSIDE_SHMEM_GENERICS_H

#include "types.h"

/* clang-format off */
#define FARSIDE_CASE(T, N, op) , T: shmem##N##op
#define FARSIDE_CTX_CASE(T, N, op) , T: shmem_ctx##N##op
#define FARSIDE_SELECT(table, cases, op, pointer) _Generic(*(pointer) FARSIDE_SHMEM##table(cases, op))

#define FARSIDE_BY_1ST(table, op, pointer, ...) \
    FARSIDE_SELECT(table, FARSIDE_CASE, op, pointer)(pointer, __VA_ARGS__)
#define FARSIDE_BY_2ND(table, op, team, pointer, ...) \
    FARSIDE_SELECT(table, FARSIDE_CASE, op, pointer)(team, pointer, __VA_ARGS__)
#define FARSIDE_WITH_CTX(table, op, ctx, pointer, ...) \
    FARSIDE_SELECT(table, FARSIDE_CTX_CASE, op, pointer)(ctx, pointer, __VA_ARGS__)

/* FARSIDE_PICK_n(ARGUMENTS, more, exactly, ~) is `exactly` for n arguments, and `more` for n + 1. */
#define FARSIDE_PICK_2(_0, _1, _2, chosen, ...) chosen
#define FARSIDE_PICK_3(_0, _1, _2, _3, chosen, ...) chosen
#define FARSIDE_PICK_4(_0, _1, _2, _3, _4, chosen, ...) chosen
#define FARSIDE_PICK_5(_0, _1, _2, _3, _4, _5, chosen, ...) chosen
#define FARSIDE_PICK_6(_0, _1, _2, _3, _4, _5, _6, chosen, ...) chosen
#define FARSIDE_PICK_7(_0, _1, _2, _3, _4, _5, _6, _7, chosen, ...) chosen
#define FARSIDE_GENERIC(count, table, op, ...) \
    FARSIDE_PICK_##count(__VA_ARGS__, FARSIDE_WITH_CTX, FARSIDE_BY_1ST, ~)(table, op, __VA_ARGS__)

/* RMA */
#define shmem_p(...) FARSIDE_GENERIC(3, _RMA_DISTINCT, _p, __VA_ARGS__)
#define shmem_g(...) FARSIDE_GENERIC(2, _RMA_DISTINCT, _g, __VA_ARGS__)
#define shmem_put(...) FARSIDE_GENERIC(4, _RMA_DISTINCT, _put, __VA_ARGS__)
#define shmem_get(...) FARSIDE_GENERIC(4, _RMA_DISTINCT, _get, __VA_ARGS__)
#define shmem_put_nbi(...) FARSIDE_GENERIC(4, _RMA_DISTINCT, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) FARSIDE_GENERIC(4, _RMA_DISTINCT, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) FARSIDE_GENERIC(6, _RMA_DISTINCT, _iput, __VA_ARGS__)
#define shmem_iget(...) FARSIDE_GENERIC(6, _RMA_DISTINCT, _iget, __VA_ARGS__)
#define shmem_ibput(...) FARSIDE_GENERIC(7, _RMA_DISTINCT, _ibput, __VA_ARGS__)
#define shmem_ibget(...) FARSIDE_GENERIC(7, _RMA_DISTINCT, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) FARSIDE_GENERIC(7, _RMA_DISTINCT, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) FARSIDE_GENERIC(7, _RMA_DISTINCT, _put_signal_nbi, __VA_ARGS__)

/* Atomics */
#define shmem_atomic_fetch(...) FARSIDE_GENERIC(2, _EXTENDED_AMO_DISTINCT, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_set(...) FARSIDE_GENERIC(3, _EXTENDED_AMO_DISTINCT, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) FARSIDE_GENERIC(3, _EXTENDED_AMO_DISTINCT, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) FARSIDE_GENERIC(3, _EXTENDED_AMO_DISTINCT, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) FARSIDE_GENERIC(4, _EXTENDED_AMO_DISTINCT, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) FARSIDE_GENERIC(4, _AMO_DISTINCT, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_inc(...) FARSIDE_GENERIC(2, _AMO_DISTINCT, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) FARSIDE_GENERIC(2, _AMO_DISTINCT, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_add(...) FARSIDE_GENERIC(3, _AMO_DISTINCT, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) FARSIDE_GENERIC(3, _AMO_DISTINCT, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) FARSIDE_GENERIC(5, _AMO_DISTINCT, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) FARSIDE_GENERIC(3, _AMO_DISTINCT, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) FARSIDE_GENERIC(4, _AMO_DISTINCT, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) FARSIDE_GENERIC(4, _BITWISE_AMO_DISTINCT, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) FARSIDE_GENERIC(4, _BITWISE_AMO_DISTINCT, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) FARSIDE_GENERIC(3, _BITWISE_AMO_DISTINCT, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) FARSIDE_GENERIC(4, _BITWISE_AMO_DISTINCT, _atomic_fetch_xor_nbi, __VA_ARGS__)

/* Wait and test */
#define shmem_wait_until(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until, __VA_ARGS__)
#define shmem_test(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test, __VA_ARGS__)
#define shmem_wait_until_all(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test_all(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_all, __VA_ARGS__)
#define shmem_test_all_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_any, __VA_ARGS__)
#define shmem_test_any_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_some, __VA_ARGS__)
#define shmem_test_some_vector(...) FARSIDE_BY_1ST(_WAIT_DISTINCT, _test_some_vector, __VA_ARGS__)

/* Collectives */
#define shmem_broadcast(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _broadcast, __VA_ARGS__)
#define shmem_collect(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _collect, __VA_ARGS__)
#define shmem_fcollect(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) FARSIDE_BY_2ND(_RMA_DISTINCT, _max_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) FARSIDE_BY_2ND(_ARITHMETIC_DISTINCT, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) FARSIDE_BY_2ND(_ARITHMETIC_DISTINCT, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) FARSIDE_BY_2ND(_ARITHMETIC_DISTINCT, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) FARSIDE_BY_2ND(_ARITHMETIC_DISTINCT, _sum_exscan, __VA_ARGS__)
#define shmem_and_reduce(...) FARSIDE_BY_2ND(_BITWISE_REDUCE_DISTINCT, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) FARSIDE_BY_2ND(_BITWISE_REDUCE_DISTINCT, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) FARSIDE_BY_2ND(_BITWISE_REDUCE_DISTINCT, _xor_reduce, __VA_ARGS__)

/* Deprecated */
#define shmem_fetch(...) shmem_atomic_fetch(__VA_ARGS__)
#define shmem_set(...) shmem_atomic_set(__VA_ARGS__)
#define shmem_swap(...) shmem_atomic_swap(__VA_ARGS__)
#define shmem_cswap(...) shmem_atomic_compare_swap(__VA_ARGS__)
#define shmem_finc(...) shmem_atomic_fetch_inc(__VA_ARGS__)
#define shmem_inc(...) shmem_atomic_inc(__VA_ARGS__)
#define shmem_fadd(...) shmem_atomic_fetch_add(__VA_ARGS__)
#define shmem_add(...) shmem_atomic_add(__VA_ARGS__)

/* These have a C routine of the same name, with fewer or more arguments. */
#define shmem_signal_add(...) \
    FARSIDE_PICK_3(__VA_ARGS__, shmem_ctx_signal_add, shmem_signal_add, ~)(__VA_ARGS__)
#define shmem_signal_set(...) \
    FARSIDE_PICK_3(__VA_ARGS__, shmem_ctx_signal_set, shmem_signal_set, ~)(__VA_ARGS__)
#define shmem_sync(...) FARSIDE_PICK_3(__VA_ARGS__, shmem_sync, ~, ~, shmem_team_sync, ~)(__VA_ARGS__)
/* clang-format on */

#endif
