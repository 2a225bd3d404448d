// Teams, on the host and in kernels.

#include <dlfcn.h>

#include <array>

#include "harness.hpp"

TEST(split_teams_work_on_both_sides) {
    // Every second PE, from the last one down.
    nvshmem_team_t half = NVSHMEM_TEAM_INVALID;
    const int size = (pes() + 1) / 2;
    const nvshmem_team_config_t config{3, 0, 0};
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

// The last PE makes the id. The team is all the others, rotated by one.
TEST(members_alone_make_a_team_in_any_order) {
    const int size = pes() == 1 ? 1 : pes() - 1;
    auto* const id = symmetric<uint64_t>();
    nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    EXPECT(nvshmemx_team_get_uniqueid(&config.uniqueid) == 0);
    nvshmem_uint64_p(id, config.uniqueid, me());
    const int* const source = stamped<int>(1);
    int* const dest = symmetric<int>(static_cast<size_t>(size));
    config.uniqueid = nvshmem_uint64_g(id, pes() - 1);
    if (me() >= size) return;

    const int rank = (me() + 1) % size;
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    EXPECT(nvshmemx_team_init(&team, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, size, rank) == 0);
    EXPECT(nvshmem_team_my_pe(team) == rank &&
           nvshmem_team_translate_pe(team, 0, NVSHMEM_TEAM_WORLD) == size - 1);
    nvshmem_team_t first = NVSHMEM_TEAM_INVALID;
    EXPECT(nvshmem_team_split_strided(team, 0, 1, 1, nullptr, 0, &first) == 0);
    EXPECT(nvshmem_team_my_pe(first) == (rank == 0 ? 0 : -1));
    run_alone(1, 1, [=] __device__ {
        EXPECT(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, me(), team) == rank &&
               nvshmemx_mc_ptr(team, dest) == nullptr);
        nvshmem_int_fcollect(team, dest, source, 1);
        for (int each = 0; each < size; ++each)
            EXPECT(dest[each] == stamp<int>((each + size - 1) % size, 0));
    });
    nvshmem_team_destroy(first);
    nvshmem_team_destroy(team);
}

#ifndef __CUDACC__
TEST(bindings_pass_nvidias_layout_of_a_configuration) {
    std::array<int, 16> config{2, 7};  // a version, and the contexts
    const auto split = reinterpret_cast<int (*)(int, int, int, int, void*, long, int*)>(
        dlsym(RTLD_DEFAULT, "nvshmem_team_split_strided"));
    const auto get_config =
        reinterpret_cast<void (*)(int, void*)>(dlsym(RTLD_DEFAULT, "nvshmem_team_get_config"));
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    EXPECT(split(NVSHMEM_TEAM_WORLD, 0, 1, pes(), config.data(), NVSHMEM_TEAM_NUM_CONTEXTS,
                 &team) == 0);
    config = {};
    get_config(team, config.data());
    EXPECT(config[0] == 0 && config[1] == 7);
    nvshmem_team_destroy(team);
}
#endif
