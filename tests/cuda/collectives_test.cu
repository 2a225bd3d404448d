// Teams and collectives, in kernels and from the host.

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

TEST(split_teams_work_on_both_sides) {
    // Every second PE, from the last one down.
    nvshmem_team_t half = NVSHMEM_TEAM_INVALID;
    const int size = (pes() + 1) / 2;
    const nvshmem_team_config_t config{3};
    EXPECT(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, pes() - 1, -2, size, &config,
                                      NVSHMEM_TEAM_NUM_CONTEXTS, &half) == 0);
    const int rank = (pes() - 1 - me()) % 2 == 0 ? (pes() - 1 - me()) / 2 : -1;
    EXPECT(nvshmem_team_my_pe(half) == rank && (half == NVSHMEM_TEAM_INVALID) == (rank < 0));
    nvshmem_team_t row = NVSHMEM_TEAM_INVALID;
    nvshmem_team_t column = NVSHMEM_TEAM_INVALID;
    EXPECT(nvshmem_team_split_2d(NVSHMEMX_TEAM_NODE, 2, nullptr, 0, &row, nullptr, 0, &column) ==
           0);
    const int seat = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE);
    EXPECT(nvshmem_team_my_pe(row) == seat % 2 && nvshmem_team_my_pe(column) == seat / 2);
    const int first_in_row = nvshmem_team_translate_pe(row, 0, NVSHMEM_TEAM_WORLD);

    const int* const source = stamped<int>(1);
    int* const dest = symmetric<int>(2);
    run(1, 1, [=] __device__ {
        EXPECT(nvshmem_team_my_pe(half) == rank &&
               nvshmem_team_n_pes(half) == (rank < 0 ? -1 : size));
        EXPECT(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, me(), half) == rank);
        EXPECT(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, me(), column) == seat / 2);
        EXPECT(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, pes() - 2, half) == -1);
        nvshmem_int_broadcast(row, dest, source, 1, 0);
        EXPECT(dest[0] == stamp<int>(first_in_row, 0));
        if (rank < 0) return;
        nvshmem_int_broadcast(half, dest + 1, source, 1, 0);
        EXPECT(dest[1] == stamp<int>(pes() - 1, 0));
    });
    if (rank >= 0) {
        nvshmem_team_config_t kept{};
        nvshmem_team_get_config(half, &kept);
        EXPECT(kept.num_contexts == 3 && nvshmem_barrier(half) == 0);
    }
    for (const nvshmem_team_t team : {half, row, column}) nvshmem_team_destroy(team);
}

TEST(teams_run_out_together_and_come_back) {
    for (int again = 0; again < 2; ++again) {
        std::vector<nvshmem_team_t> teams;
        nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
        EXPECT(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes() + 1, nullptr, 0, &team) !=
               0);
        while (nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &team) == 0)
            teams.push_back(team);
        EXPECT(teams.size() == 61 && team == NVSHMEM_TEAM_INVALID);
        nvshmemx_team_sync_on_stream(teams.back(), nullptr);
        for (const nvshmem_team_t made : teams) nvshmem_team_destroy(made);
    }
}
