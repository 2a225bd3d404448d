// The host's memory, transfers, streams and launches.

#include <thread>

#include "harness.hpp"

TEST(the_heap_is_aligned_zeroed_and_reused) {
    void* const small = nvshmem_malloc(1);
    void* const aligned = nvshmem_align(65536, 1);
    EXPECT(reinterpret_cast<uintptr_t>(small) % 256 == 0 &&
           reinterpret_cast<uintptr_t>(aligned) % 65536 == 0);
    nvshmem_char_p(static_cast<char*>(small), 'x', next());
    nvshmem_free(aligned);
    nvshmem_free(small);
    EXPECT(symmetric<char>() == small && contents(static_cast<char*>(small), 1)[0] == 0);
    EXPECT(nvshmem_malloc(0) == nullptr && nvshmem_calloc(SIZE_MAX / 2, 4) == nullptr);
}

TEST(the_host_puts_and_gets_with_any_memory) {
    for (const size_t count : {size_t{3}, size_t{400'001}}) {
        const std::vector<int> mine = stamps<int>(me(), count);
        const int* const source = stamped<int>(count);
        int* const dest = symmetric<int>(3 * count);
        nvshmem_int_put(dest, mine.data(), count, next());
        nvshmem_int_put_nbi(dest + count, source, count, next());
        nvshmem_fence();
        nvshmem_int_p(dest + count, -1, next());
        nvshmem_int_get_nbi(dest + (2 * count), source, count, next());
        nvshmem_quiet();
        EXPECT(contents(dest + (2 * count), count) == stamps<int>(next(), count));
        std::vector<int> back(count);
        nvshmem_int_get(back.data(), dest, count, next());
        EXPECT(back == mine && nvshmem_int_g(dest + count, next()) == -1);
        nvshmem_sync_all();
        std::vector<int> expected = stamps<int>(previous(), count);
        expected[0] = -1;
        EXPECT(contents(dest + count, count) == expected);
    }
}

TEST(streams_put_get_signal_and_wait) {
    constexpr size_t count = 7000;
    const auto* const source = stamped<float>(count);
    auto* const dest = symmetric<float>(4 * count);
    auto* const words = symmetric<uint64_t>(3);
    cudaStream_t stream = cudaStreamPerThread;
    nvshmemx_float_put_signal_on_stream(dest, source, count, words, 4, NVSHMEM_SIGNAL_ADD, next(),
                                        stream);
    nvshmemx_signal_wait_until_on_stream(words, NVSHMEM_CMP_EQ, 4, stream);
    nvshmemx_float_get_on_stream(dest + count, source, count, previous(), stream);
    nvshmemx_putmem_nbi_on_stream(dest + (2 * count), source, count * sizeof(float), next(),
                                  stream);
    nvshmemx_quiet_on_stream(stream);
    nvshmemx_signal_op_on_stream(words + 1, 9, NVSHMEM_SIGNAL_SET, next(), stream);
    nvshmemx_signal_wait_until_on_stream(words + 1, NVSHMEM_CMP_GT, 8, stream);
    EXPECT(cudaStreamSynchronize(stream) == cudaSuccess);
    for (size_t part = 0; part < 3; ++part)
        EXPECT(contents(dest + (part * count), count) == stamps<float>(previous(), count));

    nvshmemx_uint64_p_on_stream(words + 2, 77, next(), stream);
    nvshmemx_barrier_all_on_stream(stream);
    nvshmemx_float_broadcast_on_stream(NVSHMEM_TEAM_WORLD, dest + (3 * count), source, count, 0,
                                       stream);
    EXPECT(cudaStreamSynchronize(stream) == cudaSuccess);
    EXPECT(contents(words, 3) == std::vector<uint64_t>{4, 9, 77});
    EXPECT(contents(dest + (3 * count), count) == stamps<float>(0, count));
}

TEST(a_stream_moves_a_word_of_the_hosts) {
    int* const word = symmetric<int>();
    const int sent = me() + 1;
    int back = 0;
    nvshmemx_int_put_on_stream(word, &sent, 1, next(), cudaStreamPerThread);
    nvshmemx_quiet_on_stream(cudaStreamPerThread);
    nvshmemx_int_get_on_stream(&back, word, 1, next(), cudaStreamPerThread);
    EXPECT(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess && back == sent);
}

TEST(the_host_and_other_streams_go_on_while_a_kernel_waits) {
    auto* const words = symmetric<uint64_t>(3);
    std::thread waiting([=] {
        choose_gpu();
        run_alone(1, 1, [=] __device__ {
            nvshmemx_signal_op(words, 1, NVSHMEM_SIGNAL_SET, me());
            nvshmem_signal_wait_until(words + 1, NVSHMEM_CMP_EQ, 1);
            EXPECT(nvshmem_signal_fetch(words + 2) == 7);
        });
    });
    while (nvshmem_signal_fetch(words) == 0) std::this_thread::yield();
    nvshmem_uint64_p(words + 2, 7, next());
    nvshmem_barrier_all();
    symmetric<int>();
    nvshmemx_signal_op_on_stream(words + 1, 1, NVSHMEM_SIGNAL_SET, next(), cudaStreamPerThread);
    waiting.join();
}

__global__ void count_blocks(void* counter) {
    if (threadIdx.x == 0) nvshmem_int_atomic_inc(static_cast<int*>(counter), next());
}

TEST(a_collective_launch_fills_the_gpu) {
    int* counter = symmetric<int>();
    void* argument = static_cast<void*>(&counter);
    const auto* const kernel = reinterpret_cast<const void*>(count_blocks);
    int most = 0;
    EXPECT(nvshmemx_collective_launch_query_gridsize(kernel, 32, &argument, 0, &most) == 0 &&
           most > 1);
    EXPECT(nvshmemx_collective_launch(kernel, 0, 32, &argument, 0, nullptr) == 0);
    EXPECT(nvshmemx_collective_launch(kernel, 1, 32, &argument, 0, nullptr) == 0);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess);
    nvshmem_barrier_all();
    EXPECT(contents(counter, 1)[0] == most + 1);
}
