/* Part of shmem.h: the inline paths. If the window shows the target to be mapped here, the
 * operation is a load, a store or one atomic instruction. Anything else, every error included, goes
 * to the exported routine of the same name. The orderings match src/cpu/access.hpp. */
#ifndef FARSIDE_SHMEM_INLINE_H
#define FARSIDE_SHMEM_INLINE_H

#include "types.h"
#include "window.h"

/* NOLINTBEGIN(modernize-*, readability-else-after-return, readability-simplify-boolean-expr): C */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wcast-align"
#ifdef __cplusplus
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
extern "C" {
#endif

/* Such a definition is only ever inlined. Its name still means the library's routine. */
#define FARSIDE_INLINE extern __inline__ __attribute__((__gnu_inline__))
#define FARSIDE_INLINE_HELPER FARSIDE_INLINE __attribute__((__always_inline__))
#define FARSIDE_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* The library's routine. The compiler must not see that, or it would take the call for recursion.
 */
#define FARSIDE_EXPORTED(routine)                       \
    __extension__({                                     \
        __typeof__(&routine) farside_routine = routine; \
        __asm__("" : "+r"(farside_routine));            \
        farside_routine;                                \
    })

/* Where a PE's copy of an object is mapped, or null. `extra` is the bytes beyond the first element,
 * which cannot cross the end of a range. */
FARSIDE_INLINE_HELPER char* farside_shmem_find_in(const struct farside_shmem_range* range,
                                                  const void* address, size_t extra, unsigned pe) {
    const size_t offset = (uintptr_t)address - range->start;
    const size_t size = range->sizes[pe];
    uintptr_t there = (uintptr_t)address + range->shifts[pe];
    /* Keeps that load ahead of the check, which makes a loop of puts a quarter faster. */
    __asm__("" : "+r"(there));
    if (!FARSIDE_LIKELY(offset < size && (extra == 0 || extra < size - offset))) return 0;
    if (!there) __builtin_unreachable();
    return (char*)there;
}

FARSIDE_INLINE_HELPER char* farside_shmem_find(shmem_ctx_t ctx, const void* address, size_t extra,
                                               int pe) {
    const struct farside_shmem_window* const window = farside_shmem_window_v1;
    char* found;
    if (ctx != SHMEM_CTX_DEFAULT) {
        if (!FARSIDE_LIKELY(ctx && (unsigned)pe < ctx->pes)) return 0;
        pe = ctx->first_pe + (pe * ctx->pe_stride);
    }
    if (!FARSIDE_LIKELY((unsigned)pe < FARSIDE_SHMEM_WINDOW_PES)) return 0;
    found = farside_shmem_find_in(&window->heap, address, extra, (unsigned)pe);
    if (FARSIDE_LIKELY(found)) return found;
    return farside_shmem_find_in(&window->globals, address, extra, (unsigned)pe);
}

/* A loop of puts should look its PE up only once. The compiler does that if every lookup comes
 * before any branch, and if it can tell that nothing in the loop changes the window. So the window
 * is read as pointers of a type that no put stores. */
struct farside_shmem_unaliased;
FARSIDE_INLINE_HELPER uintptr_t farside_shmem_read(const void* entry) {
    return (uintptr_t)*(struct farside_shmem_unaliased* const*)entry;
}

FARSIDE_INLINE_HELPER char* farside_shmem_find_for_loop(const void* address, int pe) {
    const struct farside_shmem_window* const window = farside_shmem_window_v1;
    const unsigned never_open = FARSIDE_SHMEM_WINDOW_PES - 1;
    const unsigned entry = (unsigned)pe < never_open ? (unsigned)pe : never_open;
    const size_t heap_offset = (uintptr_t)address - farside_shmem_read(&window->heap.start);
    const size_t heap_size = farside_shmem_read(&window->heap.sizes[entry]);
    const uintptr_t heap_shift = farside_shmem_read(&window->heap.shifts[entry]);
    const uintptr_t globals_start = farside_shmem_read(&window->globals.start);
    const size_t globals_size = farside_shmem_read(&window->globals.sizes[entry]);
    const uintptr_t globals_shift = farside_shmem_read(&window->globals.shifts[entry]);
    uintptr_t there = (uintptr_t)address + heap_shift;
    /* Not marked as unlikely, or the globals' entries would be kept out of the registers. */
    if (heap_offset >= heap_size) {
        if (!FARSIDE_LIKELY((uintptr_t)address - globals_start < globals_size)) return 0;
        there = (uintptr_t)address + globals_shift;
    }
    if (!there) __builtin_unreachable();
    return (char*)there;
}

/* Follows a call that GCC takes to be pure. It keeps the call, and makes the compiler assume that
 * any number may have changed, such as a profiler's count. Only the window is left out. It
 * returns 0, but the compiler cannot know that. */
FARSIDE_INLINE_HELPER int farside_shmem_after_pure_call(int result) {
    void* null = 0;
    __asm__ __volatile__("" : "+r"(null) : "r"(result));
    if (FARSIDE_LIKELY(!null)) return 0;
#define FARSIDE_CHANGE(T, N, A) *(volatile T*)null = 0;
    FARSIDE_SHMEM_OLD_ORDERED(FARSIDE_CHANGE, ~)
    return 1;
}

/* The library copies faster unless the compiler knows the size, and it is small. */
FARSIDE_INLINE_HELPER char* farside_shmem_find_small(shmem_ctx_t ctx, const void* address,
                                                     size_t nelems, size_t size, int pe) {
    if (!__builtin_constant_p(nelems) || nelems == 0 || nelems > 64 / size) return 0;
    return farside_shmem_find(ctx, address, (nelems - 1) * size, pe);
}

/* clang-format off */

/* Defines shmem_NAME and shmem_ctx_NAME. `find` may use `ctx`, and `direct` may use `farside_at`.
 * `give` is `return` unless R is void. */
#define FARSIDE_DEFINE_ONE(R, give, routine, parameters, arguments, T, find, direct) \
    FARSIDE_INLINE R routine parameters { \
        T* const farside_at = (T*)find; \
        if (FARSIDE_LIKELY(farside_at)) { \
            FARSIDE_SHMEM_LIST direct; \
        } else { \
            give FARSIDE_EXPORTED(routine) arguments; \
        } \
    }
#define FARSIDE_DEFINE(R, give, name, parameters, arguments, T, finder, find_arguments, direct) \
    FARSIDE_DEFINE_ONE(R, give, shmem##name, parameters, arguments, T, \
        finder(SHMEM_CTX_DEFAULT, FARSIDE_SHMEM_LIST find_arguments, pe), direct) \
    FARSIDE_DEFINE_ONE(R, give, shmem_ctx##name, (shmem_ctx_t ctx, FARSIDE_SHMEM_LIST parameters), \
        (ctx, FARSIDE_SHMEM_LIST arguments), T, \
        finder(ctx, FARSIDE_SHMEM_LIST find_arguments, pe), direct)
#define FARSIDE_DEFINE_VOID(T, name, parameters, arguments, object, direct) \
    FARSIDE_DEFINE(void, , name, parameters, arguments, T, farside_shmem_find, (object, 0), direct)
#define FARSIDE_DEFINE_VALUE(T, name, parameters, arguments, object, direct) \
    FARSIDE_DEFINE(T, return, name, parameters, arguments, T, farside_shmem_find, (object, 0), direct)

/* A put is never moved past a loop that waits for its answer: it is volatile, or has this after it.
 * A blocking get is over before later operations start. */
#define FARSIDE_AFTER_PUT __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define FARSIDE_AFTER_GET __atomic_thread_fence(__ATOMIC_ACQUIRE)

#define FARSIDE_DEFINE_COPY(T, size, name, remote, to, from, after) \
    FARSIDE_DEFINE(void, , name, (T* dest, const T* source, size_t nelems, int pe), \
        (dest, source, nelems, pe), T, farside_shmem_find_small, (remote, nelems, size), \
        (__builtin_memmove(to, from, nelems * (size)); after))
#define FARSIDE_DEFINE_COPIES(T, size, put, get) \
    FARSIDE_DEFINE_COPY(T, size, put, dest, farside_at, source, FARSIDE_AFTER_PUT) \
    FARSIDE_DEFINE_COPY(T, size, put##_nbi, dest, farside_at, source, FARSIDE_AFTER_PUT) \
    FARSIDE_DEFINE_COPY(T, size, get, source, dest, farside_at, FARSIDE_AFTER_GET) \
    FARSIDE_DEFINE_COPY(T, size, get##_nbi, source, dest, farside_at, )
/* GCC reloads everything in a loop that has a call, however rare, unless the call is pure. Clang
 * reloads only after the call. farside_pure_NAME only jumps to shmem_NAME, and the empty asm ties
 * the call to its place. */
#ifdef __clang__
#define FARSIDE_DEFINE_P(T, N) \
    FARSIDE_DEFINE_ONE(void, , shmem##N##_p, (T* dest, T value, int pe), (dest, value, pe), T, \
        farside_shmem_find_for_loop(dest, pe), (*(volatile T*)farside_at = value))
#else
#define FARSIDE_DEFINE_P(T, N) \
    FARSIDE_SHMEM_EXPORT int farside_pure##N##_p(T*, T, int) __attribute__((__pure__)); \
    FARSIDE_INLINE void shmem##N##_p(T* dest, T value, int pe) { \
        T* const farside_at = (T*)farside_shmem_find_for_loop(dest, pe); \
        if (FARSIDE_LIKELY(farside_at)) { \
            *(volatile T*)farside_at = value; \
        } else { \
            __asm__ __volatile__("" : "+r"(pe)); \
            if (farside_shmem_after_pure_call(farside_pure##N##_p(dest, value, pe))) \
                *(volatile T*)dest = value; \
        } \
    }
#endif
#define FARSIDE_DEFINE_RMA(T, N, A) \
    FARSIDE_DEFINE_P(T, N) \
    FARSIDE_DEFINE_ONE(void, , shmem_ctx##N##_p, (shmem_ctx_t ctx, T* dest, T value, int pe), \
        (ctx, dest, value, pe), T, farside_shmem_find(ctx, dest, 0, pe), \
        (*(volatile T*)farside_at = value)) \
    FARSIDE_DEFINE_VALUE(T, N##_g, (const T* source, int pe), (source, pe), source, \
        (const T farside_value = *(volatile T*)farside_at; FARSIDE_AFTER_GET; \
         return farside_value)) \
    FARSIDE_DEFINE_COPIES(T, sizeof(T), N##_put, N##_get)
#define FARSIDE_DEFINE_SIZED_RMA(bits, bytes) FARSIDE_DEFINE_COPIES(void, bytes, _put##bits, _get##bits)
FARSIDE_SHMEM_RMA(FARSIDE_DEFINE_RMA, ~)
FARSIDE_SHMEM_SIZES(FARSIDE_DEFINE_SIZED_RMA)
FARSIDE_DEFINE_COPIES(void, 1, _putmem, _getmem)

/* `step` leaves the old value in `farside_old`. */
#define FARSIDE_DEFINE_FETCHING(T, name, parameters, arguments, object, step) \
    FARSIDE_DEFINE_VALUE(T, name, parameters, arguments, object, \
        (T farside_old; step; return farside_old)) \
    FARSIDE_DEFINE_VOID(T, name##_nbi, (T* fetch, FARSIDE_SHMEM_LIST parameters), \
        (fetch, FARSIDE_SHMEM_LIST arguments), object, (T farside_old; step; *fetch = farside_old))
#define FARSIDE_DEFINE_UPDATE_BY(T, N, op, builtin, operand, parameters, arguments) \
    FARSIDE_DEFINE_VOID(T, N##_atomic##op, parameters, arguments, dest, \
        (builtin(farside_at, operand, __ATOMIC_ACQ_REL))) \
    FARSIDE_DEFINE_FETCHING(T, N##_atomic_fetch##op, parameters, arguments, dest, \
        farside_old = builtin(farside_at, operand, __ATOMIC_ACQ_REL))
#define FARSIDE_DEFINE_UPDATE(T, N, op) \
    FARSIDE_DEFINE_UPDATE_BY(T, N, op, __atomic_fetch##op, value, (T* dest, T value, int pe), \
        (dest, value, pe))
#define FARSIDE_DEFINE_AMO(T, N, A) \
    FARSIDE_DEFINE_UPDATE_BY(T, N, _inc, __atomic_fetch_add, 1, (T* dest, int pe), (dest, pe)) \
    FARSIDE_DEFINE_FETCHING(T, N##_atomic_compare_swap, (T* dest, T cond, T value, int pe), \
        (dest, cond, value, pe), dest, \
        farside_old = cond; \
        __atomic_compare_exchange_n(farside_at, &farside_old, value, 0, __ATOMIC_ACQ_REL, \
                                    __ATOMIC_ACQUIRE))
#define FARSIDE_DEFINE_EXTENDED_AMO(T, N, A) \
    FARSIDE_DEFINE_VOID(T, N##_atomic_set, (T* dest, T value, int pe), (dest, value, pe), dest, \
        (__atomic_store(farside_at, &value, __ATOMIC_RELEASE))) \
    FARSIDE_DEFINE_FETCHING(T, N##_atomic_fetch, (const T* source, int pe), (source, pe), source, \
        __atomic_load(farside_at, &farside_old, __ATOMIC_ACQUIRE)) \
    FARSIDE_DEFINE_FETCHING(T, N##_atomic_swap, (T* dest, T value, int pe), (dest, value, pe), dest, \
        __atomic_exchange(farside_at, &value, &farside_old, __ATOMIC_ACQ_REL))
FARSIDE_SHMEM_AMO(FARSIDE_DEFINE_AMO, ~)
FARSIDE_SHMEM_EXTENDED_AMO(FARSIDE_DEFINE_EXTENDED_AMO, ~)
FARSIDE_SHMEM_AMO(FARSIDE_DEFINE_UPDATE, _add)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_DEFINE_UPDATE, _and)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_DEFINE_UPDATE, _or)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_DEFINE_UPDATE, _xor)

#define FARSIDE_DEFINE_BARRIER(name, order) \
    FARSIDE_INLINE void shmem##name(void) { \
        if (FARSIDE_LIKELY(farside_shmem_window_v1->barriers_suffice)) { \
            __atomic_thread_fence(order); \
        } else { \
            FARSIDE_EXPORTED(shmem##name)(); \
        } \
    } \
    FARSIDE_INLINE void shmem_ctx##name(shmem_ctx_t ctx) { \
        if (FARSIDE_LIKELY(farside_shmem_window_v1->barriers_suffice && \
                           (ctx == SHMEM_CTX_DEFAULT || (ctx && ctx->pes)))) { \
            __atomic_thread_fence(order); \
        } else { \
            FARSIDE_EXPORTED(shmem_ctx##name)(ctx); \
        } \
    }
FARSIDE_DEFINE_BARRIER(_fence, __ATOMIC_RELEASE)
FARSIDE_DEFINE_BARRIER(_quiet, __ATOMIC_SEQ_CST)

/* clang-format on */

#ifdef __cplusplus
}
#endif
#pragma GCC diagnostic pop
/* NOLINTEND(modernize-*, readability-else-after-return, readability-simplify-boolean-expr) */

#endif
