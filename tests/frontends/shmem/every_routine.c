/* Calls every typed routine, with and without a context, and checks what it did. The lists of types
 * are the specification's, and deliberately not the library's own tables.
 *
 * It is built as C with the typed names, both with and without the inline paths, and with GENERIC
 * defined as C11 and as C++. */
/* NOLINTBEGIN(modernize-*, performance-enum-size): it is C, though compiled as C++ too */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define BITWISE_AMO_TYPES(X) \
    X(unsigned, uint) X(unsigned long, ulong) X(unsigned long long, ulonglong) \
    X(int32_t, int32) X(int64_t, int64) X(uint32_t, uint32) X(uint64_t, uint64)
#define OLD_AMO_TYPES(X) X(int, int) X(long, long) X(long long, longlong)
#define AMO_TYPES(X) BITWISE_AMO_TYPES(X) OLD_AMO_TYPES(X) X(size_t, size) X(ptrdiff_t, ptrdiff)
#define FLOAT_TYPES(X) X(float, float) X(double, double)
#define SMALL_BITWISE_TYPES(X) \
    X(unsigned char, uchar) X(unsigned short, ushort) \
    X(int8_t, int8) X(int16_t, int16) X(uint8_t, uint8) X(uint16_t, uint16)
#define RMA_TYPES(X) \
    AMO_TYPES(X) FLOAT_TYPES(X) SMALL_BITWISE_TYPES(X) \
    X(long double, longdouble) X(char, char) X(signed char, schar) X(short, short)
#define COMPLEX_TYPES(X) X(ComplexFloat, complexf) X(ComplexDouble, complexd)
#define OLD_INTEGER_TYPES(X) OLD_AMO_TYPES(X) X(short, short)
#define OLD_ORDERED_TYPES(X) OLD_INTEGER_TYPES(X) FLOAT_TYPES(X) X(long double, longdouble)
/* clang-format on */

__extension__ typedef float _Complex ComplexFloat;
__extension__ typedef double _Complex ComplexDouble;

#ifdef GENERIC
#define CALL(N, op, ...) shmem_##op(__VA_ARGS__)
#define CALL_CTX(N, op, ...) shmem_##op(ctx, __VA_ARGS__)
#else
#define CALL(N, op, ...) shmem_##N##_##op(__VA_ARGS__)
#define CALL_CTX(N, op, ...) shmem_ctx_##N##_##op(ctx, __VA_ARGS__)
#endif
#define WORLD SHMEM_TEAM_WORLD

static int me, pes;
/* The context numbers PEs backwards, so a routine that ignored it would reach the wrong one. */
static shmem_ctx_t ctx;
static int next, next_in_ctx;
static long sync_words[SHMEM_SYNC_SIZE];
static uint64_t signal_word;
static void *here, *there; /* symmetric */
enum { ROOM = 4096 };

static void check(int holds, const char* function, int line, const char* condition) {
    if (holds) return;
    printf("PE %d: %s, line %d: %s\n", me, function, line, condition);
    shmem_global_exit(1);
}
#define CHECK(condition) check(condition, __func__, __LINE__, #condition)

static void start_afresh(void) {
    shmem_barrier_all();
    memset(here, 0, ROOM);
    memset(there, 0, ROOM);
    signal_word = 0;
    shmem_barrier_all();
}

static void complete(void) {
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
}

/* Defines test_FAMILY_TYPE, which runs BODY on the default context and on ours. */
#define ON_BOTH_CONTEXTS(family, BODY, T, N)     \
    static void test_##family##_##N(void) {      \
        T* const far = (T*)there;                \
        start_afresh();                          \
        {BODY(T, N, CALL, next)} start_afresh(); \
        {                                        \
            BODY(T, N, CALL_CTX, next_in_ctx)    \
        }                                        \
    }

#define RMA_BODY(T, N, C, pe)                                                                     \
    const T v[4] = {1, 2, 3, (T)(me + 4)};                                                        \
    const T from_previous = (T)(((me + pes - 1) % pes) + 4);                                      \
    T back[16] = {0};                                                                             \
    C(N, p, far, v[3], pe);                                                                       \
    C(N, put, far + 1, v, 2, pe);                                                                 \
    C(N, put_nbi, far + 4, v + 2, 2, pe);                                                         \
    C(N, iput, far + 6, v, 3, 2, 2, pe);                                                          \
    C(N, ibput, far + 10, v, 3, 2, 2, 2, pe);                                                     \
    C(N, put_signal, far + 16, v + 3, 1, &signal_word, 5, SHMEM_SIGNAL_SET, pe);                  \
    complete();                                                                                   \
    C(N, put_signal_nbi, far + 17, v + 3, 1, &signal_word, 2, SHMEM_SIGNAL_ADD, pe);              \
    complete();                                                                                   \
    CHECK(far[0] == from_previous && far[2] == 2 && far[3] == 0 && far[5] == from_previous);      \
    CHECK(far[6] == 1 && far[7] == 0 && far[9] == 3 && far[12] == 0 && far[14] == from_previous); \
    CHECK(far[16] == from_previous && far[17] == from_previous &&                                 \
          shmem_signal_fetch(&signal_word) == 7);                                                 \
    CHECK(C(N, g, (const T*)far, pe) == v[3]);                                                    \
    C(N, get, back, far, 2, pe);                                                                  \
    C(N, get_nbi, back + 3, far + 4, 2, pe);                                                      \
    C(N, iget, back + 5, far + 6, 2, 3, 2, pe);                                                   \
    C(N, ibget, back + 8, far + 10, 4, 3, 2, 2, pe);                                              \
    complete();                                                                                   \
    CHECK(back[0] == v[3] && back[1] == 1 && back[2] == 0 && back[4] == v[3]);                    \
    CHECK(back[5] == 1 && back[7] == 3 && back[9] == 2 && back[10] == 0 && back[13] == v[3]);
#define RMA(T, N) ON_BOTH_CONTEXTS(rma, RMA_BODY, T, N)
RMA_TYPES(RMA)

#define AMO_BODY(T, N, C, pe)                                    \
    T old[3] = {0};                                              \
    C(N, atomic_inc, far, pe);                                   \
    C(N, atomic_add, far, (T)(10 + me), pe);                     \
    complete();                                                  \
    CHECK(far[0] == (T)(11 + ((me + pes - 1) % pes)));           \
    CHECK(C(N, atomic_fetch_add, far + 1, 5, pe) == 0);          \
    CHECK(C(N, atomic_fetch_inc, far + 1, pe) == 5);             \
    CHECK(C(N, atomic_compare_swap, far + 1, 5, 9, pe) == 6);    \
    CHECK(C(N, atomic_compare_swap, far + 1, 6, 20, pe) == 6);   \
    C(N, atomic_fetch_inc_nbi, old, far + 1, pe);                \
    complete();                                                  \
    C(N, atomic_fetch_add_nbi, old + 1, far + 1, 4, pe);         \
    complete();                                                  \
    C(N, atomic_compare_swap_nbi, old + 2, far + 1, 25, 30, pe); \
    complete();                                                  \
    CHECK(old[0] == 20 && old[1] == 21 && old[2] == 25 && far[1] == 30 && far[2] == 0);
#define AMO(T, N) ON_BOTH_CONTEXTS(amo, AMO_BODY, T, N)
AMO_TYPES(AMO)

#define EXTENDED_BODY(T, N, C, pe)                               \
    T old[2] = {0};                                              \
    C(N, atomic_set, far, (T)(me + 1), pe);                      \
    complete();                                                  \
    CHECK(C(N, atomic_fetch, (const T*)far, pe) == (T)(me + 1)); \
    CHECK(C(N, atomic_swap, far, 70, pe) == (T)(me + 1));        \
    C(N, atomic_swap_nbi, old, far, 80, pe);                     \
    complete();                                                  \
    C(N, atomic_fetch_nbi, old + 1, far, pe);                    \
    complete();                                                  \
    CHECK(old[0] == 70 && old[1] == 80 && far[0] == 80 && far[1] == 0);
#define EXTENDED(T, N) ON_BOTH_CONTEXTS(extended, EXTENDED_BODY, T, N)
AMO_TYPES(EXTENDED)
FLOAT_TYPES(EXTENDED)

/* Each form applies 10 to a word that holds 12. */
#define BITWISE_OP(T, N, C, pe, op, result)               \
    far[0] = far[1] = far[2] = 12;                        \
    complete();                                           \
    C(N, atomic##op, far, 10, pe);                        \
    CHECK(C(N, atomic_fetch##op, far + 1, 10, pe) == 12); \
    C(N, atomic_fetch##op##_nbi, &old, far + 2, 10, pe);  \
    complete();                                           \
    CHECK(old == 12 && far[0] == (result) && far[1] == (result) && far[2] == (result));
#define BITWISE_BODY(T, N, C, pe)    \
    T old = 0;                       \
    BITWISE_OP(T, N, C, pe, _and, 8) \
    BITWISE_OP(T, N, C, pe, _or, 14) \
    BITWISE_OP(T, N, C, pe, _xor, 6)
#define BITWISE(T, N) ON_BOTH_CONTEXTS(bitwise, BITWISE_BODY, T, N)
BITWISE_AMO_TYPES(BITWISE)

#define OLD_AMO(T, N)                                \
    static void test_old_amo_##N(void) {             \
        T* const far = (T*)there;                    \
        start_afresh();                              \
        CALL(N, inc, far, next);                     \
        CALL(N, add, far, 3, next);                  \
        complete();                                  \
        CHECK(CALL(N, finc, far, next) == 4);        \
        CHECK(CALL(N, fadd, far, 2, next) == 5);     \
        CHECK(CALL(N, cswap, far, 7, 1, next) == 7); \
        CHECK(CALL(N, fetch, far, next) == 1);       \
    }
#define OLD_EXTENDED(T, N)                       \
    static void test_old_extended_##N(void) {    \
        T* const far = (T*)there;                \
        start_afresh();                          \
        CALL(N, set, far, 3, next);              \
        complete();                              \
        CHECK(CALL(N, swap, far, 4, next) == 3); \
        CHECK(CALL(N, fetch, far, next) == 4);   \
    }
OLD_AMO_TYPES(OLD_AMO)
OLD_AMO_TYPES(OLD_EXTENDED)
FLOAT_TYPES(OLD_EXTENDED)

#define WAITS(T, N)                                                                             \
    static void test_waits_##N(void) {                                                          \
        T* const far = (T*)there;                                                               \
        const T wanted[3] = {0, 5, 9};                                                          \
        const int skip_last[3] = {0, 0, 1};                                                     \
        size_t at[3] = {9, 9, 9};                                                               \
        start_afresh();                                                                         \
        CALL(N, p, far + 1, 5, next);                                                           \
        CALL(N, wait_until, far + 1, SHMEM_CMP_EQ, 5);                                          \
        CHECK(CALL(N, test, far + 1, SHMEM_CMP_EQ, 5) && !CALL(N, test, far, SHMEM_CMP_EQ, 5)); \
        CALL(N, wait_until_all, far, 3, NULL, SHMEM_CMP_LE, 5);                                 \
        CALL(N, wait_until_all_vector, far, 3, skip_last, SHMEM_CMP_EQ, wanted);                \
        CHECK(!CALL(N, test_all, far, 3, NULL, SHMEM_CMP_EQ, 0));                               \
        CHECK(CALL(N, test_all_vector, far, 3, skip_last, SHMEM_CMP_EQ, wanted));               \
        CHECK(CALL(N, wait_until_any, far, 3, NULL, SHMEM_CMP_GT, 0) == 1);                     \
        CHECK(CALL(N, wait_until_any_vector, far, 3, NULL, SHMEM_CMP_LT, wanted) == 2);         \
        CHECK(CALL(N, test_any, far, 3, NULL, SHMEM_CMP_GT, 5) == SIZE_MAX);                    \
        CHECK(CALL(N, test_any_vector, far, 3, NULL, SHMEM_CMP_NE, wanted) == 2);               \
        CHECK(CALL(N, wait_until_some, far, 3, at, NULL, SHMEM_CMP_EQ, 0) == 2 &&               \
              at[0] + at[1] == 2);                                                              \
        CHECK(CALL(N, wait_until_some_vector, far, 3, at, NULL, SHMEM_CMP_NE, wanted) == 1 &&   \
              at[0] == 2);                                                                      \
        CHECK(CALL(N, test_some, far, 3, at, skip_last, SHMEM_CMP_EQ, 0) == 1 && at[0] == 0);   \
        CHECK(CALL(N, test_some_vector, far, 3, at, NULL, SHMEM_CMP_GT, wanted) == 0);          \
    }
AMO_TYPES(WAITS)
WAITS(short, short)
WAITS(unsigned short, ushort)

/* Opens test_FAMILY_TYPE, in which from[0] is this PE's number plus 1, and from[i] is i. */
#define COLLECTIVE_TEST(family, T, N)       \
    static void test_##family##_##N(void) { \
        T* const to = (T*)there;            \
        T* const from = (T*)here;           \
        start_afresh();                     \
        for (int i = 0; i < 2 * pes; i++) from[i] = (T)(i == 0 ? me + 1 : i);

#define MOVES(T, N)                                                                            \
    COLLECTIVE_TEST(moves, T, N)                                                               \
    CHECK(!CALL(N, broadcast, WORLD, to, from, 2, pes - 1) && to[0] == (T)pes && to[1] == 1 && \
          to[2] == 0);                                                                         \
    CHECK(!CALL(N, collect, WORLD, to, from, 1) && to[pes - 1] == (T)pes);                     \
    CHECK(!CALL(N, fcollect, WORLD, to, from, 2) && to[(2 * pes) - 2] == (T)pes &&             \
          to[(2 * pes) - 1] == 1);                                                             \
    CHECK(!CALL(N, alltoall, WORLD, to, from, 1) && to[pes - 1] == (T)(me == 0 ? pes : me));   \
    CHECK(!CALL(N, alltoalls, WORLD, to, from, 3, 2, 1) &&                                     \
          to[3L * (pes - 1)] == (T)(me == 0 ? pes : 2 * me));                                  \
    CHECK(!CALL(N, min_reduce, WORLD, to, from, 1) && to[0] == 1);                             \
    CHECK(!CALL(N, max_reduce, WORLD, to, from, 1) && to[0] == (T)pes);                        \
    }
RMA_TYPES(MOVES)

static int sum_to(int n) { return n * (n + 1) / 2; }

#define ARITHMETIC(T, N)                                                                           \
    COLLECTIVE_TEST(arithmetic, T, N)                                                              \
    CHECK(!CALL(N, sum_reduce, WORLD, to, from, 2) && to[0] == (T)sum_to(pes) && to[1] == (T)pes); \
    CHECK(!CALL(N, sum_inscan, WORLD, to, from, 1) && to[0] == (T)sum_to(me + 1));                 \
    CHECK(!CALL(N, sum_exscan, WORLD, to, from, 1) && to[0] == (T)sum_to(me));                     \
    from[0] = (T)(me < 2 ? 3 : 1);                                                                 \
    CHECK(!CALL(N, prod_reduce, WORLD, to, from, 1) && to[0] == (T)(pes > 1 ? 9 : 3));             \
    }
RMA_TYPES(ARITHMETIC)
COMPLEX_TYPES(ARITHMETIC)

/* PE 0 gives 12, the last PE 10, and the others what changes nothing. */
static int operand(int neutral) {
    if (me == 0) return 12;
    return me == pes - 1 ? 10 : neutral;
}
#define CHECK_BITWISE(T, call, neutral, result) \
    from[0] = (T)operand(neutral);              \
    call;                                       \
    CHECK(to[0] == (T)(pes > 1 ? (result) : 12));
#define BITS(T, N)                                                   \
    COLLECTIVE_TEST(bits, T, N)                                      \
    CHECK_BITWISE(T, CALL(N, and_reduce, WORLD, to, from, 1), 15, 8) \
    CHECK_BITWISE(T, CALL(N, or_reduce, WORLD, to, from, 1), 0, 14)  \
    CHECK_BITWISE(T, CALL(N, xor_reduce, WORLD, to, from, 1), 0, 6)  \
    }
BITWISE_AMO_TYPES(BITS)
SMALL_BITWISE_TYPES(BITS)
BITS(size_t, size)

#define TO_ALL(N, op) shmem_##N##op##_to_all(to, from, 1, 0, 0, pes, to + 16, sync_words)
#define OLD_BITS(T, N)                       \
    COLLECTIVE_TEST(old_bits, T, N)          \
    CHECK_BITWISE(T, TO_ALL(N, _and), 15, 8) \
    CHECK_BITWISE(T, TO_ALL(N, _or), 0, 14)  \
    CHECK_BITWISE(T, TO_ALL(N, _xor), 0, 6)  \
    shmem_##N##_wait(to, 0);                 \
    }
#define OLD_ORDERED(T, N)                     \
    COLLECTIVE_TEST(old_ordered, T, N)        \
    CHECK_BITWISE(T, TO_ALL(N, _min), 11, 10) \
    CHECK_BITWISE(T, TO_ALL(N, _max), 11, 12) \
    }
#define OLD_ARITHMETIC(T, N)                   \
    COLLECTIVE_TEST(old_arithmetic, T, N)      \
    CHECK_BITWISE(T, TO_ALL(N, _sum), 0, 22)   \
    CHECK_BITWISE(T, TO_ALL(N, _prod), 1, 120) \
    }
OLD_INTEGER_TYPES(OLD_BITS)
OLD_ORDERED_TYPES(OLD_ORDERED)
OLD_ORDERED_TYPES(OLD_ARITHMETIC)
COMPLEX_TYPES(OLD_ARITHMETIC)

/* The untyped routines differ only in the size of an element, which the count of 0xff bytes shows.
 */
static size_t ones_in(void* buffer) {
    size_t count = 0;
    complete();
    for (size_t i = 0; i < ROOM; i++) count += ((unsigned char*)buffer)[i] == 0xff;
    start_afresh();
    memset(here, 0xff, ROOM);
    complete();
    return count;
}
#define MOVED(bytes, call) (call), CHECK(ones_in(there) == (size_t)(bytes));
#define TRANSFER(bytes, op, ...)                             \
    MOVED(bytes, shmem_##op(there, here, __VA_ARGS__, next)) \
    MOVED(bytes, shmem_ctx_##op(ctx, there, here, __VA_ARGS__, next_in_ctx))
#define CONTIGUOUS(name, size)                                                     \
    TRANSFER(3 * (size), put##name, 3)                                             \
    TRANSFER(3 * (size), get##name, 3)                                             \
    TRANSFER(3 * (size), put##name##_nbi, 3)                                       \
    TRANSFER(3 * (size), get##name##_nbi, 3)                                       \
    TRANSFER(3 * (size), put##name##_signal, 3, &signal_word, 1, SHMEM_SIGNAL_ADD) \
    TRANSFER(3 * (size), put##name##_signal_nbi, 3, &signal_word, 1, SHMEM_SIGNAL_ADD)
#define SIZED(bits)                                   \
    CONTIGUOUS(bits, (bits) / 8)                      \
    TRANSFER(3 * (bits) / 8, iput##bits, 2, 5, 3)     \
    TRANSFER(3 * (bits) / 8, iget##bits, 2, 5, 3)     \
    TRANSFER(6 * (bits) / 8, ibput##bits, 4, 5, 2, 3) \
    TRANSFER(6 * (bits) / 8, ibget##bits, 4, 5, 2, 3)
#define ON_SET(bits)                                                                   \
    MOVED(me == 0 ? 0 : 3 * (bits) / 8,                                                \
          shmem_broadcast##bits(there, here, 3, 0, 0, 0, pes, sync_words))             \
    MOVED(pes*(bits) / 8, shmem_collect##bits(there, here, 1, 0, 0, pes, sync_words))  \
    MOVED(pes*(bits) / 8, shmem_fcollect##bits(there, here, 1, 0, 0, pes, sync_words)) \
    MOVED(pes*(bits) / 8, shmem_alltoall##bits(there, here, 1, 0, 0, pes, sync_words)) \
    MOVED(pes*(bits) / 8, shmem_alltoalls##bits(there, here, 2, 3, 1, 0, 0, pes, sync_words))

static void test_untyped(void) {
    ones_in(there);
    /* clang-format off */
    SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128) CONTIGUOUS(mem, 1) ON_SET(32) ON_SET(64)
    MOVED(3, shmem_broadcastmem(WORLD, there, here, 3, 0))
    MOVED(3 * pes, shmem_collectmem(WORLD, there, here, 3))
    MOVED(3 * pes, shmem_fcollectmem(WORLD, there, here, 3))
    MOVED(3 * pes, shmem_alltoallmem(WORLD, there, here, 3))
    MOVED(3 * pes, shmem_alltoallsmem(WORLD, there, here, 2, 3, 3))
    /* clang-format on */
}

static void test_signals_and_syncs(void) {
    start_afresh();
    shmem_signal_set(&signal_word, 100, next);
    shmem_quiet();
    shmem_sync(0, 0, pes, sync_words);
    shmem_signal_add(&signal_word, 1, next);
    shmem_ctx_signal_add(ctx, &signal_word, 2, next_in_ctx);
    CHECK(shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, 103) == 103);
    CHECK(shmem_team_sync(WORLD) == 0);
#ifdef GENERIC
    shmem_signal_set(ctx, &signal_word, 4, next_in_ctx);
    shmem_ctx_fence(ctx);
    shmem_signal_add(ctx, &signal_word, 1, next_in_ctx);
    shmem_ctx_pe_quiet(ctx, &next_in_ctx, 1);
    CHECK(shmem_sync(WORLD) == 0 && shmem_signal_fetch(&signal_word) == 5);
#endif
}

int main(void) {
    shmem_team_t backwards = SHMEM_TEAM_INVALID;
    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    CHECK(pes <= 15); /* the sum of their numbers must fit in a char */
    next = (me + 1) % pes;
    next_in_ctx = pes - 1 - next;
    CHECK(shmem_team_split_strided(WORLD, pes - 1, -1, pes, NULL, 0, &backwards) == 0);
    CHECK(shmem_team_create_ctx(backwards, 0, &ctx) == 0);
    here = shmem_malloc(ROOM);
    there = shmem_malloc(ROOM);

    /* clang-format off */
#define RUN_RMA(T, N) test_rma_##N(); test_moves_##N(); test_arithmetic_##N();
#define RUN_AMO(T, N) test_amo_##N(); test_extended_##N(); test_waits_##N();
#define RUN_BITWISE(T, N) test_bitwise_##N(); test_bits_##N();
#define RUN_SMALL(T, N) test_bits_##N();
#define RUN_FLOAT(T, N) test_extended_##N(); test_old_extended_##N();
#define RUN_COMPLEX(T, N) test_arithmetic_##N(); test_old_arithmetic_##N();
#define RUN_OLD_AMO(T, N) test_old_amo_##N(); test_old_extended_##N();
#define RUN_OLD_INTEGER(T, N) test_old_bits_##N();
#define RUN_OLD_ORDERED(T, N) test_old_ordered_##N(); test_old_arithmetic_##N();
    RMA_TYPES(RUN_RMA) AMO_TYPES(RUN_AMO) BITWISE_AMO_TYPES(RUN_BITWISE)
    SMALL_BITWISE_TYPES(RUN_SMALL) FLOAT_TYPES(RUN_FLOAT) COMPLEX_TYPES(RUN_COMPLEX)
    OLD_AMO_TYPES(RUN_OLD_AMO) OLD_INTEGER_TYPES(RUN_OLD_INTEGER) OLD_ORDERED_TYPES(RUN_OLD_ORDERED)
    test_bits_size();
    /* clang-format on */
    test_waits_short();
    test_waits_ushort();
    test_untyped();
    test_signals_and_syncs();
    shmem_finalize();
    return 0;
}
/* NOLINTEND(modernize-*, performance-enum-size) */
