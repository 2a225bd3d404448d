// Atomics, waits and tests in kernels.

#include <algorithm>
#include <numeric>

#include "harness.hpp"

TEST(every_atomic_does_its_work) {
    auto* const all = symmetric<uint64_t>(32);
    run(1, 1, [=] __device__ {
        const int pe = next();
        uint64_t* room = all;
#define SET_AND_SWAP(type, T)                                                 \
    auto* const word = reinterpret_cast<T*>(++room);                          \
    nvshmem_##type##_atomic_set(word, static_cast<T>(-3), pe);                \
    nvshmem_fence();                                                          \
    EXPECT(nvshmem_##type##_atomic_swap(word, 12, pe) == static_cast<T>(-3)); \
    EXPECT(nvshmem_##type##_atomic_fetch(word, pe) == 12);
#define REAL(type, T) {SET_AND_SWAP(type, T)}
#define ARITHMETIC(type, T)                                                  \
    {                                                                        \
        SET_AND_SWAP(type, T)                                                \
        nvshmem_##type##_atomic_add(word, static_cast<T>(-2), pe);           \
        nvshmem_##type##_atomic_inc(word, pe);                               \
        nvshmem_fence();                                                     \
        EXPECT(nvshmem_##type##_atomic_fetch_add(word, 5, pe) == 11);        \
        EXPECT(nvshmem_##type##_atomic_fetch_inc(word, pe) == 16);           \
        EXPECT(nvshmem_##type##_atomic_compare_swap(word, 16, 1, pe) == 17); \
        EXPECT(nvshmem_##type##_atomic_compare_swap(word, 17, 2, pe) == 17); \
        EXPECT(nvshmem_##type##_g(word, pe) == 2);                           \
    }
#define BITWISE(type, T)                                               \
    {                                                                  \
        auto* const word = reinterpret_cast<T*>(++room);               \
        EXPECT(nvshmem_##type##_atomic_fetch_or(word, 12, pe) == 0);   \
        EXPECT(nvshmem_##type##_atomic_fetch_and(word, 10, pe) == 12); \
        EXPECT(nvshmem_##type##_atomic_fetch_xor(word, 9, pe) == 8);   \
        nvshmem_##type##_atomic_or(word, 7, pe);                       \
        nvshmem_fence();                                               \
        nvshmem_##type##_atomic_and(word, 14, pe);                     \
        nvshmem_fence();                                               \
        nvshmem_##type##_atomic_xor(word, 3, pe);                      \
        nvshmem_quiet();                                               \
        EXPECT(nvshmem_##type##_g(word, pe) == 5);                     \
    }
        FARSIDE_NVSHMEM_REAL_TYPES(REAL)
        FARSIDE_NVSHMEM_ATOMIC_TYPES(ARITHMETIC)
        FARSIDE_NVSHMEM_BITWISE_ATOMIC_TYPES(BITWISE)
    });
}

// PE 0's own kernel competes with mapped PEs and with distant ones.
TEST(a_word_is_atomic_among_all_pes) {
    constexpr unsigned turns = 15;
    const size_t total = static_cast<size_t>(pes()) * block_size * turns;
    auto* const counters = symmetric<uint64_t>(2);
    auto* const seen = symmetric<int>(total);
    run(1, block_size, [=] __device__ {
        for (unsigned turn = 0; turn < turns; ++turn) {
            nvshmem_int_atomic_inc(seen + nvshmem_uint64_atomic_fetch_inc(counters, 0), 0);
            nvshmem_uint64_atomic_add(counters + 1, 2, 0);
            nvshmemx_signal_op(counters + 1, 1, NVSHMEM_SIGNAL_ADD, 0);
        }
    });
    if (me() != 0) return;
    EXPECT(contents(counters, 2) == std::vector<uint64_t>{total, 3 * total});
    EXPECT(contents(seen, total) == std::vector<int>(total, 1));
    EXPECT(nvshmem_signal_fetch(counters) == total);
}

TEST(waits_and_tests_compare_by_type) {
    auto* const all = symmetric<uint64_t>(16);
    run(1, 1, [=] __device__ {
        uint64_t* room = all;
#define COMPARE(type, T)                                                                    \
    {                                                                                       \
        auto* const word = reinterpret_cast<T*>(++room);                                    \
        *word = static_cast<T>(-1);                                                         \
        nvshmem_##type##_wait_until(word, NVSHMEM_CMP_EQ, static_cast<T>(-1));              \
        EXPECT(nvshmem_##type##_test(word, NVSHMEM_CMP_LT, 1) == int{std::is_signed_v<T>}); \
    }
        FARSIDE_NVSHMEM_WAIT_TYPES(COMPARE)
        *all = 5;
        int results = 0;  // a bit for each of 4, 5 and 6, in the order of the constants
        for (int comparison = NVSHMEM_CMP_EQ; comparison <= NVSHMEM_CMP_GE; ++comparison) {
            for (uint64_t value = 4; value <= 6; ++value)
                results = (2 * results) + nvshmem_uint64_test(all, comparison, value);
        }
        EXPECT(results == 0b010'101'100'011'001'110 && nvshmem_signal_fetch(all) == 5);
    });
}

TEST(waits_on_several_words_heed_their_status) {
    int* const words = symmetric<int>(4);
    run(1, 1, [=] __device__ {
        // NOLINTBEGIN(*-c-arrays)
        const int only_odd[4] = {1, 0, 1, 0};
        const int none[4] = {1, 1, 1, 1};
        size_t found[4] = {};
        // NOLINTEND(*-c-arrays)
        EXPECT(nvshmem_int_test_any(words, 4, nullptr, NVSHMEM_CMP_EQ, 7) == SIZE_MAX);
        EXPECT(nvshmem_int_test_some(words, 4, found, nullptr, NVSHMEM_CMP_EQ, 7) == 0);
        EXPECT(nvshmem_int_wait_until_any(words, 4, none, NVSHMEM_CMP_EQ, 7) == SIZE_MAX);
        nvshmem_sync_all();
        nvshmem_int_p(words + 3, 7, next());
        EXPECT(nvshmem_int_wait_until_any(words, 4, nullptr, NVSHMEM_CMP_EQ, 7) == 3);
        EXPECT(nvshmem_int_test_all(words, 4, only_odd, NVSHMEM_CMP_EQ, 7) == 0);
        nvshmem_sync_all();
        nvshmem_int_p(words + 1, 7, next());
        nvshmem_int_wait_until_all(words, 4, only_odd, NVSHMEM_CMP_EQ, 7);
        EXPECT(nvshmem_int_wait_until_some(words, 4, found, nullptr, NVSHMEM_CMP_EQ, 7) == 2);
        EXPECT(found[0] == 1 && found[1] == 3);
    });
}
