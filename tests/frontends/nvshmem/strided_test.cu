// Strided puts and gets.

#include "harness.hpp"

namespace {

constexpr size_t strided_count = 70;

// Each way brings this PE every second element of the one before it, three apart.
void expect_spread_out(const short* dest) {
    std::vector<short> expected(3 * strided_count);
    for (size_t i = 0; i < strided_count; ++i) expected[3 * i] = stamp<short>(previous(), 2 * i);
    EXPECT(contents(dest, expected.size()) == expected);
}

}  // namespace

TEST(kernels_move_strided_elements) {
    const auto* const source = stamped<short>(2 * strided_count);
    for (int way = 0; way < 6; ++way) {
        auto* const dest = symmetric<short>(3 * strided_count);
        run(1, block_size, [=] __device__ {
            constexpr size_t count = strided_count;
            if (way == 0 && thread() == 0) nvshmem_short_iput(dest, source, 3, 2, count, next());
            if (way == 1 && thread() >= 32) nvshmemx_iput16_warp(dest, source, 3, 2, count, next());
            if (way == 2) nvshmemx_short_iput_block(dest, source, 3, 2, count, next());
            if (way == 3 && thread() == 0) nvshmem_iget16(dest, source, 3, 2, count, previous());
            if (way == 4 && thread() < 32)
                nvshmemx_short_iget_warp(dest, source, 3, 2, count, previous());
            if (way == 5) nvshmemx_iget16_block(dest, source, 3, 2, count, previous());
            __syncthreads();
            EXPECT(way < 3 || dest[3 * (count - 1)] == stamp<short>(previous(), 2 * (count - 1)));
            nvshmem_short_iput(dest, source, 3, 2, 0, next());
        });
        expect_spread_out(dest);
    }
}

TEST(the_host_and_streams_move_strided_elements) {
    constexpr size_t count = strided_count;
    const auto* const source = stamped<short>(2 * count);
    const std::vector<short> on_host = stamps<short>(me(), 2 * count);
    cudaStream_t stream = cudaStreamPerThread;
    for (int way = 0; way < 6; ++way) {
        auto* const dest = symmetric<short>(3 * count);
        if (way == 0) nvshmem_short_iput(dest, source, 3, 2, count, next());
        if (way == 1) nvshmem_iput16(dest, on_host.data(), 3, 2, count, next());
        if (way == 2) nvshmem_short_iget(dest, source, 3, 2, count, previous());
        if (way == 3) nvshmemx_short_iput_on_stream(dest, source, 3, 2, count, next(), stream);
        if (way == 4) nvshmemx_iput16_on_stream(dest, on_host.data(), 3, 2, count, next(), stream);
        if (way == 5) nvshmemx_short_iget_on_stream(dest, source, 3, 2, count, previous(), stream);
        EXPECT(cudaStreamSynchronize(stream) == cudaSuccess);
        nvshmem_barrier_all();
        expect_spread_out(dest);
    }
}

TEST(strided_elements_may_have_128_bits) {
    const auto* const source = stamped<uint64_t>(8);
    auto* const dest = symmetric<uint64_t>(8);
    run(1, 1, [=] __device__ { nvshmem_iput128(dest, source, 1, 3, 2, next()); });
    nvshmem_iget128(dest + 4, source, 1, 3, 2, previous());
    const std::vector<uint64_t> all = stamps<uint64_t>(previous(), 8);
    EXPECT(contents(dest, 8) ==
           std::vector{all[0], all[1], all[6], all[7], all[0], all[1], all[6], all[7]});
}
