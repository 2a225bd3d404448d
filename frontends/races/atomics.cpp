// The program's C and C++ atomics, which the compiler has turned into ThreadSanitizer's hooks. All
// are carried out in the strongest order.

#include "races/observer.hpp"

namespace farside::instrumentation {
namespace {

constexpr int order = __ATOMIC_SEQ_CST;

template <typename Word>
[[gnu::always_inline]] inline void note_atomic(bool writes, const volatile Word* word) {
    const struct {
        const void* site;
        bool writes;
        Range word;
    } use{__builtin_return_address(0), writes, range_of(word, sizeof *word)};
    tell([&use](ProgramObserver& observer) { observer.on_atomic(use.site, use.writes, use.word); });
}

}  // namespace

// NOLINTBEGIN(*-reserved-identifier, *-non-const-parameter)
#define UPDATE(Word, bits, name, builtin)                                                        \
    EXPORTED Word __tsan_atomic##bits##_##name(volatile Word* word, Word value, int /*order*/) { \
        note_atomic(true, word);                                                                 \
        const Word old = builtin(word, value, order);                                            \
        note_atomic(false, word);                                                                \
        return old;                                                                              \
    }

#define COMPARE_EXCHANGE(Result, Word, bits, form, Expected, pointer, result)                 \
    EXPORTED Result __tsan_atomic##bits##_compare_exchange_##form(                            \
        volatile Word* word, Expected expected, Word value, int /*order*/, int /*failure*/) { \
        note_atomic(true, word);                                                              \
        [[maybe_unused]] const bool stored =                                                  \
            __atomic_compare_exchange_n(word, pointer, value, false, order, order);           \
        note_atomic(false, word);                                                             \
        return result;                                                                        \
    }

#define ATOMICS(Word, bits)                                                                     \
    EXPORTED Word __tsan_atomic##bits##_load(const volatile Word* word, int /*order*/) {        \
        const Word value = __atomic_load_n(word, order);                                        \
        note_atomic(false, word);                                                               \
        return value;                                                                           \
    }                                                                                           \
    EXPORTED void __tsan_atomic##bits##_store(volatile Word* word, Word value, int /*order*/) { \
        note_atomic(true, word);                                                                \
        __atomic_store_n(word, value, order);                                                   \
    }                                                                                           \
    UPDATE(Word, bits, exchange, __atomic_exchange_n)                                           \
    UPDATE(Word, bits, fetch_add, __atomic_fetch_add)                                           \
    UPDATE(Word, bits, fetch_sub, __atomic_fetch_sub)                                           \
    UPDATE(Word, bits, fetch_and, __atomic_fetch_and)                                           \
    UPDATE(Word, bits, fetch_or, __atomic_fetch_or)                                             \
    UPDATE(Word, bits, fetch_xor, __atomic_fetch_xor)                                           \
    UPDATE(Word, bits, fetch_nand, __atomic_fetch_nand)                                         \
    COMPARE_EXCHANGE(int, Word, bits, strong, Word*, expected, stored)                          \
    COMPARE_EXCHANGE(int, Word, bits, weak, Word*, expected, stored)                            \
    COMPARE_EXCHANGE(Word, Word, bits, val, Word, &expected, expected)

ATOMICS(std::uint8_t, 8)
ATOMICS(std::uint16_t, 16)
ATOMICS(std::uint32_t, 32)
ATOMICS(std::uint64_t, 64)
ATOMICS(__uint128_t, 128)

EXPORTED void __tsan_atomic_thread_fence(int /*order*/) { __atomic_thread_fence(order); }
EXPORTED void __tsan_atomic_signal_fence(int /*order*/) {}
// NOLINTEND(*-reserved-identifier, *-non-const-parameter)

}  // namespace farside::instrumentation
