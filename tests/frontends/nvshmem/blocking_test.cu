// Kernels that wait for other PEs, while the host is in a call of CUDA's that waits for them.

#include <cstdlib>

#include "harness.hpp"

// The shape of the first example in NVIDIA's guide.
TEST(a_copy_to_the_host_waits_behind_a_barrier) {
    int* const word = symmetric<int>();
    for (int round = 1; round <= 3; ++round) {
        launch(1, 1, [=] __device__ { nvshmem_int_p(word, round * (me() + 1), next()); });
        nvshmemx_barrier_all_on_stream(cudaStreamPerThread);
        int message = 0;
        EXPECT(cudaMemcpyAsync(&message, word, sizeof message, cudaMemcpyDefault,
                               cudaStreamPerThread) == cudaSuccess);
        EXPECT(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess);
        EXPECT(message == round * (previous() + 1));
        nvshmem_barrier_all();
    }
}

// In each way that a kernel can wait. The data is more than one batch of staging.
TEST(a_free_waits_behind_large_transfers) {
    constexpr size_t count = 300'001;
    const int* const source = stamped<int>(count);
    for (int way = 0; way < 5; ++way) {
        int* const dest = symmetric<int>(2 * count);
        auto* const signal = symmetric<uint64_t>();
        void* spare = nullptr;
        EXPECT(cudaMalloc(&spare, 1) == cudaSuccess);
        launch(1, block_size, [=] __device__ {
            nvshmemx_int_put_signal_nbi_block(dest, source, count, signal, 1, NVSHMEM_SIGNAL_ADD,
                                              next());
            if (way == 0 && thread() == 0) nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 1);
            while (way == 1 && thread() == 0 && nvshmem_uint64_test(signal, NVSHMEM_CMP_EQ, 1) == 0)
                __nanosleep(20);
            while (way == 2 && thread() == 0 && nvshmem_signal_fetch(signal) == 0) __nanosleep(20);
            while (way == 3 && thread() == 0 && nvshmem_uint64_g(signal, me()) == 0)
                __nanosleep(20);
            nvshmemx_int_get_block(dest + count, source, count, previous());
            nvshmemx_barrier_all_block();
        });
        EXPECT(cudaFree(spare) == cudaSuccess);
        for (size_t half = 0; half < 2; ++half)
            EXPECT(contents(dest + (half * count), count) == stamps<int>(previous(), count));
    }
}

// Only the kernels' own calls can stage the atomic, since CUDA holds up launches.
TEST(a_free_waits_behind_a_kernel_that_polls_a_peer) {
    auto* const words = symmetric<uint64_t>(2);
    void* spare = nullptr;
    EXPECT(cudaMalloc(&spare, 1) == cudaSuccess);
    launch(1, 1, [=] __device__ {
        if (me() == 0) {
            for (int i = 0; i < 100; ++i) nvshmem_uint64_atomic_fetch_inc(words, next());
            nvshmem_uint64_p(words + 1, 1, 0);
        }
        while (me() == 1 && nvshmem_ptr(words, 0) == nullptr && nvshmem_uint64_g(words + 1, 0) == 0)
            __nanosleep(20);
        nvshmem_barrier_all();
    });
    EXPECT(cudaFree(spare) == cudaSuccess);
    EXPECT(contents(words, 1)[0] == (me() == 1 % pes() ? 100 : 0));
}

// The standard leaves the order on one word open, and the direct path keeps none.
TEST(values_keep_their_order_at_a_fence_and_on_one_word) {
    constexpr unsigned count = 64;
    auto* const cells = symmetric<uint64_t>(count + 2);
    run(1, 2, [=] __device__ {
        for (uint64_t round = 1; round <= 40 && thread() == 0; ++round) {
            for (unsigned i = 0; i < count; ++i) nvshmem_uint64_p(cells + i, round, next());
            nvshmem_fence();
            nvshmem_uint64_p(cells + count, round, next());
        }
        for (uint64_t value = 1; value <= 99 && thread() == 0; ++value)
            nvshmem_uint64_p(cells + count + 1, value, next());
        for (uint64_t seen = 0; seen < 40 && thread() == 1;) {
            seen = nvshmem_signal_wait_until(cells + count, NVSHMEM_CMP_GT, seen);
            for (unsigned i = count; i-- != 0;) EXPECT(nvshmem_signal_fetch(cells + i) >= seen);
        }
    });
    EXPECT(contents(cells + count + 1, 1)[0] == 99 || std::getenv("FARSIDE_GDA") != nullptr);
}

// A thread's signal would often overtake its data, if nothing held it back.
TEST(signals_follow_their_data) {
    constexpr size_t rounds = 200;
    constexpr size_t count = 40;
    const int* const source = stamped<int>(rounds * count);
    int* const dest = symmetric<int>(rounds * count);
    auto* const signals = symmetric<uint64_t>(rounds);
    run(1, 1, [=] __device__ {
        for (size_t round = 0; round < rounds; ++round) {
            const size_t first = round * count;
            // A short one travels as a value.
            const size_t length = round % 2 == 0 ? count : 1;
            nvshmem_int_put_signal_nbi(dest + first, source + first, length, signals + round, 1,
                                       NVSHMEM_SIGNAL_ADD, next());
            nvshmem_signal_wait_until(signals + round, NVSHMEM_CMP_EQ, 1);
            EXPECT(dest[first + length - 1] == stamp<int>(previous(), first + length - 1));
        }
    });
}

#ifndef __CUDACC__
TEST(scattered_puts_cost_few_calls_of_cuda) {
    constexpr size_t count = 20'000;
    auto* const cells = symmetric<uint64_t>(count);
    const auto calls = [] { return gpu_double::copies() + gpu_double::enqueued_so_far(); };
    const size_t before = calls();
    nvshmem_sync_all();
    run(1, 1, [=] {
        for (size_t i = 0; i < count; ++i) nvshmem_uint64_p(cells + (i * 17 % count), 7, next());
    });
    EXPECT(calls() - before < count / 10);
    EXPECT(contents(cells, count) == std::vector<uint64_t>(count, 7));
}
#endif
