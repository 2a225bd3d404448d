// Collectives, in kernels, on streams and from the host.

#include "harness.hpp"

TEST(a_barrier_completes_puts_in_every_form) {
    auto* const cells = symmetric<uint64_t>(block_size);
    run(1, dim3(5, 7), [=] __device__ {
        const unsigned rank = threadIdx.x + (5 * threadIdx.y);
        for (uint64_t round = 1; round <= 6; ++round) {
            nvshmem_uint64_p(cells + rank, round, next());
            __syncthreads();
            if (round % 3 == 0) nvshmemx_barrier_all_block();
            if (round % 3 == 1 && rank >= 32) nvshmemx_barrier_warp(NVSHMEM_TEAM_WORLD);
            if (round % 3 == 2 && rank == 0) nvshmem_barrier_all();
            __syncthreads();
            EXPECT(nvshmem_signal_fetch(cells + rank) == round);
            nvshmemx_sync_all_block();
        }
    });
}

TEST(exchanges_reach_every_member) {
    for (const size_t count : {size_t{1}, size_t{9000}}) {
        const auto members = static_cast<size_t>(pes());
        const int* const source = stamped<int>(count * members);
        int* const one = symmetric<int>(count);
        int* const collected = symmetric<int>(count * members);
        int* const dealt = symmetric<int>(count * members);
        run(1, block_size, [=] __device__ {
            nvshmemx_int_broadcast_block(NVSHMEM_TEAM_WORLD, one, source, count, pes() - 1);
            if (thread() < 32)
                nvshmemx_int_fcollect_warp(NVSHMEM_TEAM_WORLD, collected, source, count);
            __syncthreads();
            if (thread() == 0)
                nvshmem_alltoallmem(NVSHMEM_TEAM_WORLD, dealt, source, count * sizeof(int));
            __syncthreads();
            for (size_t i = thread(); i < count * members; i += threads()) {
                const auto from = static_cast<int>(i / count);
                EXPECT(one[i % count] == stamp<int>(pes() - 1, i % count));
                EXPECT(collected[i] == stamp<int>(from, i % count));
                EXPECT(dealt[i] ==
                       stamp<int>(from, (static_cast<size_t>(me()) * count) + (i % count)));
            }
        });
    }
}

// The longest takes several tiles, and in the middle one a tile holds only some members' slices.
TEST(reductions_work_in_place_at_any_length) {
    for (const size_t count : {size_t{1}, size_t{5001}, size_t{30'001}}) {
        auto* const sums = stamped<double>(count);
        const int* const source = stamped<int>(count);
        int* const highest = symmetric<int>(count + 1);
        run(1, block_size, [=] __device__ {
            nvshmemx_double_sum_reduce_block(NVSHMEM_TEAM_WORLD, sums, sums, count);
            if (thread() >= 32)
                nvshmemx_int_max_reduce_warp(NVSHMEM_TEAM_WORLD, highest, source, count);
            __syncthreads();
            for (size_t i = thread(); i < count; i += threads()) {
                int sum = 0;
                int most = 0;
                for (int pe = 0; pe < pes(); ++pe) {
                    sum += stamp<int>(pe, i);
                    most = stamp<int>(pe, i) > most ? stamp<int>(pe, i) : most;
                }
                EXPECT(sums[i] == sum && highest[i] == most && highest[count] == 0);
            }
        });
    }
}

namespace {

// PE 0 gives -1, and the others 2.
template <typename T>
T reduced_by(int (*reduction)(nvshmem_team_t, T*, const T*, size_t), void* room) {
    T* const cell = static_cast<T*>(room);
    const T mine = static_cast<T>(me() == 0 ? -1 : 2);
    nvshmem_putmem(cell, &mine, sizeof mine, me());
    EXPECT(reduction(NVSHMEM_TEAM_WORLD, cell, cell, 1) == NVSHMEMX_SUCCESS);
    return contents(cell, 1)[0];
}

}  // namespace

TEST(the_host_reduces_each_type_with_each_operator) {
    void* const room = symmetric<uint64_t>();
    const int others = pes() - 1;
#define EXTREME(type, T)                                    \
    EXPECT(reduced_by(nvshmem_##type##_max_reduce, room) == \
           static_cast<T>(std::is_signed_v<T> && others != 0 ? 2 : -1));
    FARSIDE_NVSHMEM_TYPES(EXTREME)
    EXPECT(reduced_by(nvshmem_float_min_reduce, room) == -1);
    EXPECT(reduced_by(nvshmem_uint8_sum_reduce, room) == static_cast<uint8_t>((2 * others) - 1));
    EXPECT(reduced_by(nvshmem_short_prod_reduce, room) == -(1 << others));
    EXPECT(reduced_by(nvshmem_int64_and_reduce, room) == (others == 0 ? -1 : 2));
    EXPECT(reduced_by(nvshmem_int32_or_reduce, room) == -1);
    EXPECT(reduced_by(nvshmem_int16_xor_reduce, room) == (others % 2 == 0 ? -1 : -3));
}

namespace {

// Of the members' stamps, from that index on.
std::vector<int> sums_from(size_t first, size_t count) {
    std::vector<int> sums(count);
    for (size_t i = 0; i < count; ++i) {
        for (int pe = 0; pe < pes(); ++pe) sums[i] += stamp<int>(pe, first + i);
    }
    return sums;
}

}  // namespace

TEST(each_member_gets_its_part_of_a_scattered_reduction) {
    for (int way = 0; way < 8; ++way) {
        const size_t count = way < 6 ? 37 : 9001;
        int* const source = stamped<int>(count * static_cast<size_t>(pes()));
        int* const dest = way % 2 == 0 ? source : symmetric<int>(count);
        run(1, block_size, [=] __device__ {
            if (way == 0)
                nvshmemx_int_sum_reducescatter_block(NVSHMEM_TEAM_WORLD, dest, source, count);
            if (way == 1 && thread() >= 32)
                nvshmemx_int_sum_reducescatter_warp(NVSHMEM_TEAM_WORLD, dest, source, count);
            if (way / 2 == 1 && thread() == 0)
                nvshmem_int_sum_reducescatter(NVSHMEM_TEAM_WORLD, dest, source, count);
        });
        if (way / 2 == 2) nvshmem_int_sum_reducescatter(NVSHMEM_TEAM_WORLD, dest, source, count);
        if (way / 2 == 3)
            nvshmemx_int_sum_reducescatter_on_stream(NVSHMEM_TEAM_WORLD, dest, source, count,
                                                     cudaStreamPerThread);
        EXPECT(contents(dest, count) == sums_from(count * static_cast<size_t>(me()), count));
    }
}

TEST(large_collectives_on_a_stream_use_many_blocks) {
    constexpr size_t count = 20'003;
    const size_t total = count * static_cast<size_t>(pes());
    int* const source = stamped<int>(total);
    int* const dest = symmetric<int>(total);
    const auto result = [&](int status, const int* block, size_t length) {
        EXPECT(status == 0);
#ifndef __CUDACC__
        EXPECT(gpu_double::take_most_blocks() > 1);
#endif
        return contents(block, length);
    };
    cudaStream_t stream = cudaStreamPerThread;
    EXPECT(
        result(nvshmemx_int_broadcast_on_stream(NVSHMEM_TEAM_WORLD, dest, source, count, 0, stream),
               dest, count) == stamps<int>(0, count));
    const std::vector<int> dealt =
        result(nvshmemx_int_alltoall_on_stream(NVSHMEM_TEAM_WORLD, dest, source, count, stream),
               dest, total);
    const std::vector<int> collected =
        result(nvshmemx_int_fcollect_on_stream(NVSHMEM_TEAM_WORLD, dest, source, count, stream),
               dest, total);
    for (size_t i = 0; i < total; ++i) {
        const auto from = static_cast<int>(i / count);
        EXPECT(collected[i] == stamp<int>(from, i % count) &&
               dealt[i] == stamp<int>(from, (static_cast<size_t>(me()) * count) + (i % count)));
    }
    EXPECT(
        result(nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, source, source, total, stream),
               source, total) == sums_from(0, total));
}

TEST(halves_move_and_reduce) {
    auto* const halves = symmetric<__half>(4);
    auto* const bfloats = symmetric<__nv_bfloat16>(4);
    run(1, 1, [=] __device__ {
        const auto mine = static_cast<float>(next()) - 0.5F;
        nvshmem_half_p(halves, __float2half(mine), next());
        nvshmem_bfloat16_p(bfloats, __float2bfloat16(mine), next());
        nvshmem_barrier_all();
        EXPECT(__half2float(nvshmem_half_g(halves, next())) == mine);
        nvshmem_half_sum_reduce(NVSHMEM_TEAM_WORLD, halves + 1, halves, 1);
        nvshmem_bfloat16_min_reduce(NVSHMEM_TEAM_WORLD, bfloats + 1, bfloats, 1);
    });
    nvshmem_half_min_reduce(NVSHMEM_TEAM_WORLD, halves + 2, halves, 1);
    nvshmem_bfloat16_sum_reduce(NVSHMEM_TEAM_WORLD, bfloats + 2, bfloats, 1);
    const float sum = static_cast<float>(pes() * (pes() - 2)) / 2;
    EXPECT(__half2float(contents(halves, 3)[1]) == sum &&
           __half2float(contents(halves, 3)[2]) == -0.5F);
    EXPECT(__bfloat162float(contents(bfloats, 3)[1]) == -0.5F &&
           __bfloat162float(contents(bfloats, 3)[2]) == sum);
}

TEST(maxloc_finds_the_greatest_value_and_its_place) {
    auto* const pair = symmetric<double2>();
    run(1, block_size, [=] __device__ {
        if (thread() == 0) *pair = {me() == pes() / 2 ? 9.0 : 1.0, 10.0 * me()};
        nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, pair, pair, 1);
        const int holder = pes() / 2;
        EXPECT(pair->x == 9 && pair->y == 10.0 * holder);
    });
}
