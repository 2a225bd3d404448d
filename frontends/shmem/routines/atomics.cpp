// Atomic operations, and the locks that are built on them.

#include <bit>
#include <cstdint>
#include <type_traits>

#include "job/symmetric/lock.hpp"
#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

using job::Blocking;

job::Access access_of(AtomicOp op) {
    return op == AtomicOp::load ? job::Access::read : job::Access::write;
}

// Returns whether the race detector has carried out the operation.
[[gnu::noinline, gnu::cold]] bool observe_word(shmem_ctx_t ctx, const void* address, int pe,
                                               const Atomic& atomic, bool floating, void* old,
                                               Blocking blocking) {
    const Target target(ctx, pe);
    target.note(atomic.width);
    check_alignment(address, atomic.width);
    if (target.detector() == nullptr) return false;
    target.detector()->atomic(target.operation(blocking),
                              target.at(address, atomic.width, access_of(atomic.op)), atomic,
                              floating, old);
    return true;
}

template <AtomicOp op, Blocking blocking, bool floating, typename Word>
[[gnu::noinline, gnu::flatten]] void on_word(shmem_ctx_t ctx, const void* address, int pe,
                                             Word operand, Word expected, void* old) {
    if (is_observing() && observe_word(ctx, address, pe, {op, sizeof(Word), operand, expected},
                                       floating, old, blocking))
        return;
    const Target target(ctx, pe);
    target.channel().atomic(op, target.at(address, sizeof(Word), access_of(op)), operand, expected,
                            old, blocking);
}

// Whatever its type, a variable is a word of 32 or 64 bits.
template <AtomicOp op, Blocking blocking, typename T>
void start(void* old, shmem_ctx_t ctx, const T* address, int pe,
           std::type_identity_t<T> operand = 0, std::type_identity_t<T> expected = 0) {
    using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    on_word<op, blocking, std::is_floating_point_v<T>>(
        ctx, address, pe, std::bit_cast<Word>(operand), std::bit_cast<Word>(expected), old);
}

template <AtomicOp op, typename T, typename... Operands>
T atomic(shmem_ctx_t ctx, const T* address, int pe, Operands... operands) {
    T old{};
    start<op, Blocking::yes>(&old, ctx, address, pe, static_cast<T>(operands)...);
    return old;
}

// For those that fetch nothing, or not yet.
template <AtomicOp op, typename T, typename... Operands>
void post(void* old, shmem_ctx_t ctx, const T* address, int pe, Operands... operands) {
    start<op, Blocking::no>(old, ctx, address, pe, static_cast<T>(operands)...);
}

job::Lock lock_at(long* lock) {
    Library& current = library();
    check_alignment(lock, sizeof *lock);
    return {current.job, current.default_context().channel, lock};
}

job::SymmetricAddress name_of_lock(long* lock) {
    return library().job.memory().locate(lock, sizeof *lock, job::Access::write);
}

void note_locked(long* lock) {
    if (races::Detector* const detector = race_detector())
        detector->after_locking(this_site(), name_of_lock(lock));
}

void set_lock(long* lock) {
    lock_at(lock).acquire(thread_level == SHMEM_THREAD_MULTIPLE);
    note_locked(lock);
}

void clear_lock(long* lock) {
    if (is_checking()) library().default_context().quiet();
    if (races::Detector* const detector = race_detector())
        detector->before_unlocking(this_site(), name_of_lock(lock));
    lock_at(lock).release();
}

bool test_lock(long* lock) {
    const bool acquired = lock_at(lock).try_acquire();
    if (acquired) {
        note_locked(lock);
    } else {
        library().job.waiter().let_others_run();
    }
    return !acquired;
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;
using enum farside::AtomicOp;

#define FETCHING(T, name, parameters, op, ...)                                \
    CTX_ROUTINE(T, name, parameters, atomic<op>(ctx, __VA_ARGS__))            \
    CTX_ROUTINE(void, name##_nbi, (T * fetch, FARSIDE_SHMEM_LIST parameters), \
                post<op>(required(fetch, "fetch"), ctx, __VA_ARGS__))

#define UPDATE(T, N, name, op)                                       \
    CTX_ROUTINE(void, N##_atomic##name, (T * dest, T value, int pe), \
                post<op>(nullptr, ctx, dest, pe, value))             \
    FETCHING(T, N##_atomic_fetch##name, (T * dest, T value, int pe), op, dest, pe, value)

#define STANDARD(T, N, A)                                                                         \
    UPDATE(T, N, _add, add)                                                                       \
    CTX_ROUTINE(void, N##_atomic_inc, (T * dest, int pe), post<add>(nullptr, ctx, dest, pe, 1))   \
    FETCHING(T, N##_atomic_fetch_inc, (T * dest, int pe), add, dest, pe, 1)                       \
    FETCHING(T, N##_atomic_compare_swap, (T * dest, T cond, T value, int pe), compare_swap, dest, \
             pe, value, cond)

#define EXTENDED(T, N, A)                                                      \
    CTX_ROUTINE(void, N##_atomic_set, (T * dest, T value, int pe),             \
                post<store>(nullptr, ctx, dest, pe, value))                    \
    FETCHING(T, N##_atomic_fetch, (const T* source, int pe), load, source, pe) \
    FETCHING(T, N##_atomic_swap, (T * dest, T value, int pe), swap, dest, pe, value)

#define LOGICAL(T, N, A)        \
    UPDATE(T, N, _and, bit_and) \
    UPDATE(T, N, _or, bit_or)   \
    UPDATE(T, N, _xor, bit_xor)

#define OLD_STANDARD(T, N, A)                                                                      \
    ROUTINE(T, N##_cswap, (T * dest, T cond, T value, int pe),                                     \
            atomic<compare_swap>(SHMEM_CTX_DEFAULT, dest, pe, value, cond))                        \
    ROUTINE(T, N##_finc, (T * dest, int pe), atomic<add>(SHMEM_CTX_DEFAULT, dest, pe, 1))          \
    ROUTINE(void, N##_inc, (T * dest, int pe), post<add>(nullptr, SHMEM_CTX_DEFAULT, dest, pe, 1)) \
    ROUTINE(T, N##_fadd, (T * dest, T value, int pe),                                              \
            atomic<add>(SHMEM_CTX_DEFAULT, dest, pe, value))                                       \
    ROUTINE(void, N##_add, (T * dest, T value, int pe),                                            \
            post<add>(nullptr, SHMEM_CTX_DEFAULT, dest, pe, value))

#define OLD_EXTENDED(T, N, A)                                                                     \
    ROUTINE(T, N##_fetch, (const T* source, int pe), atomic<load>(SHMEM_CTX_DEFAULT, source, pe)) \
    ROUTINE(void, N##_set, (T * dest, T value, int pe),                                           \
            post<store>(nullptr, SHMEM_CTX_DEFAULT, dest, pe, value))                             \
    ROUTINE(T, N##_swap, (T * dest, T value, int pe),                                             \
            atomic<swap>(SHMEM_CTX_DEFAULT, dest, pe, value))

FARSIDE_SHMEM_AMO(STANDARD, ~)
FARSIDE_SHMEM_EXTENDED_AMO(EXTENDED, ~)
FARSIDE_SHMEM_BITWISE_AMO(LOGICAL, ~)
FARSIDE_SHMEM_SIGNED(OLD_STANDARD, ~)
FARSIDE_SHMEM_OLD_EXTENDED_AMO(OLD_EXTENDED, ~)

ROUTINE(void, _set_lock, (long* lock), set_lock(lock))
ROUTINE(int, _test_lock, (long* lock), test_lock(lock))
ROUTINE(void, _clear_lock, (long* lock), clear_lock(lock))
