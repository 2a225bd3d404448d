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

TEST(vector_waits_compare_each_word_with_its_own_value) {
    int* const words = symmetric<int>(3);
    int* const values = stamped<int>(3);
    run(1, 1, [=] __device__ {
        size_t found[3] = {};  // NOLINT(*-c-arrays)
        EXPECT(nvshmem_int_test_any_vector(words, 3, nullptr, NVSHMEM_CMP_EQ, values) == SIZE_MAX);
        nvshmem_sync_all();
        nvshmem_int_p(words, stamp<int>(next(), 1), next());
        nvshmem_int_p(words + 1, stamp<int>(next(), 1), next());
        EXPECT(nvshmem_int_wait_until_any_vector(words, 3, nullptr, NVSHMEM_CMP_EQ, values) == 1);
        EXPECT(nvshmem_int_wait_until_some_vector(words, 3, found, nullptr, NVSHMEM_CMP_EQ,
                                                  values) == 1);
        EXPECT(nvshmem_int_test_all_vector(words, 3, nullptr, NVSHMEM_CMP_EQ, values) == 0);
        nvshmem_barrier_all();
        for (size_t i = 0; i < 3; ++i) nvshmem_int_p(words + i, stamp<int>(next(), i), next());
        nvshmem_int_wait_until_all_vector(words, 3, nullptr, NVSHMEM_CMP_EQ, values);
        EXPECT(nvshmem_int_test_some_vector(words, 3, found, nullptr, NVSHMEM_CMP_EQ, values) ==
                   3 &&
               found[2] == 2);
    });
}

TEST(streams_wait_for_typed_words) {
    auto* const words = symmetric<short>(5);
    auto* const values = stamped<short>(2);
    cudaStream_t stream = cudaStreamPerThread;
    const auto give = [&](size_t index, short value) {
        nvshmemx_short_p_on_stream(words + index, value, next(), stream);
    };
    give(0, -1);
    nvshmemx_short_wait_until_on_stream(words, NVSHMEM_CMP_LT, 0, stream);
    EXPECT(nvshmemx_short_g_on_stream(words, me(), stream) == -1);
    give(1, 5), give(2, 5);
    nvshmemx_short_wait_until_all_on_stream(words + 1, 2, nullptr, NVSHMEM_CMP_EQ, 5, stream);
    give(3, stamp<short>(next(), 0)), give(4, stamp<short>(next(), 1));
    nvshmemx_short_wait_until_all_vector_on_stream(words + 3, 2, nullptr, NVSHMEM_CMP_EQ, values,
                                                   stream);
    EXPECT(contents(words, 5) ==
           std::vector<short>{-1, 5, 5, stamp<short>(me(), 0), stamp<short>(me(), 1)});
    EXPECT(nvshmemx_short_g_on_stream(values, next(), stream) == stamp<short>(next(), 0));
}

TEST(the_hosts_atomics_are_atomic_with_kernels) {
    constexpr unsigned turns = 20;
    auto* const words = symmetric<uint64_t>(3);
    launch(1, 4, [=] __device__ {
        for (unsigned turn = 0; turn < turns; ++turn) nvshmem_uint64_atomic_inc(words, 0);
    });
    for (unsigned turn = 0; turn < turns; ++turn) {
        nvshmem_uint64_atomic_add(words, 1, 0);
        nvshmemx_signal_op(words, 1, NVSHMEM_SIGNAL_ADD, 0);
    }
    EXPECT(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess);
    nvshmem_barrier_all();
    EXPECT(nvshmem_uint64_atomic_fetch(words, 0) ==
           uint64_t{6} * turns * static_cast<unsigned>(pes()));

    auto* const word = reinterpret_cast<int32_t*>(words + 1);
    nvshmem_int32_atomic_set(word, -3, next());
    nvshmem_fence();
    EXPECT(nvshmem_int32_atomic_swap(word, 12, next()) == -3);
    EXPECT(nvshmem_int32_atomic_fetch_and(word, 10, next()) == 12);
    EXPECT(nvshmem_int32_atomic_compare_swap(word, 8, 5, next()) == 8);
    EXPECT(nvshmem_int32_atomic_fetch_xor(word, 6, next()) == 5 &&
           nvshmem_int32_g(word + 1, next()) == 0);
    auto* const real = reinterpret_cast<double*>(words + 2);
    EXPECT(nvshmem_double_atomic_swap(real, 1.5, next()) == 0 &&
           nvshmem_double_atomic_fetch(real, next()) == 1.5);
}
