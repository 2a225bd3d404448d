#include <algorithm>
#include <deque>

#include "spmd.hpp"

namespace {

// The sum of the members' numbers in the world.
long sum_of_members(shmem_team_t team) {
    static long sum = 0;
    sum = me();
    EXPECT_EQ(shmem_long_sum_reduce(team, &sum, &sum, 1), 0);
    return sum;
}

long sum_from(int first, int stride, int end) {
    long sum = 0;
    for (int pe = first; pe < end; pe += stride) sum += pe;
    return sum;
}

TEST(Teams, Predefined) {
    EXPECT_EQ(shmem_team_my_pe(SHMEM_TEAM_WORLD), me());
    EXPECT_EQ(shmem_team_n_pes(SHMEM_TEAM_WORLD), pes());
    EXPECT_EQ(sum_of_members(SHMEM_TEAM_WORLD), sum_from(0, 1, pes()));
    // That many PEs in a row share memory.
    const char* const given = std::getenv("EXPECT_SHARING");
    const int sharing = given == nullptr ? pes() : std::stoi(given);
    const int first = me() / sharing * sharing;
    EXPECT_EQ(shmem_team_my_pe(SHMEM_TEAM_SHARED), me() - first);
    EXPECT_EQ(shmem_team_n_pes(SHMEM_TEAM_SHARED), sharing);
    EXPECT_EQ(sum_of_members(SHMEM_TEAM_SHARED), sum_from(first, 1, first + sharing));
    EXPECT_EQ(shmem_team_my_pe(SHMEM_TEAM_INVALID), -1);
    EXPECT_EQ(shmem_team_n_pes(SHMEM_TEAM_INVALID), -1);
    EXPECT_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 0, SHMEM_TEAM_INVALID), -1);
    EXPECT_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pes(), SHMEM_TEAM_SHARED), -1);
}

TEST(Teams, NegativeStridesNest) {
    static int world_pe = 0;
    world_pe = me();
    const Split half = reversed_half();
    ASSERT_EQ(half.includes_me(), (pes() - 1 - me()) % 2 == 0);
    if (!half.includes_me()) return;
    const int size = shmem_team_n_pes(half);
    EXPECT_EQ(shmem_team_my_pe(half), (pes() - 1 - me()) / 2);
    EXPECT_EQ(shmem_team_translate_pe(half, 0, SHMEM_TEAM_WORLD), pes() - 1);
    EXPECT_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pes() - 2, half), -1);
    const auto* const last = static_cast<int*>(shmem_team_ptr(half, &world_pe, 0));
    EXPECT_EQ(last == nullptr ? -1 : *last, is_mapped(pes() - 1) ? pes() - 1 : -1);
    EXPECT_EQ(shmem_team_ptr(half, &world_pe, size), nullptr);

    const Split forwards(half, size - 1, -1, size);
    EXPECT_EQ(shmem_team_my_pe(forwards), me() / 2);
    EXPECT_EQ(sum_of_members(forwards), sum_from(me() % 2, 2, pes()));
}

TEST(Teams, StrideZeroMakesATeamOfOne) {
    const Split last(SHMEM_TEAM_WORLD, pes() - 1, 0, 1);
    EXPECT_EQ(shmem_team_n_pes(last), me() == pes() - 1 ? 1 : -1);
}

TEST(Teams, AnInvalidSplitFailsEverywhere) {
    const auto fails = [](shmem_team_t parent, int start, int stride, int size) {
        shmem_team_t team = SHMEM_TEAM_WORLD;
        return shmem_team_split_strided(parent, start, stride, size, nullptr, 0, &team) != 0 &&
               team == SHMEM_TEAM_INVALID;
    };
    EXPECT_TRUE(fails(SHMEM_TEAM_INVALID, 0, 1, 1));
    EXPECT_TRUE(fails(SHMEM_TEAM_WORLD, 0, 1, pes() + 1));
    EXPECT_TRUE(fails(SHMEM_TEAM_WORLD, 0, -1, 2));
    EXPECT_TRUE(fails(SHMEM_TEAM_WORLD, 0, 0, 2));
    EXPECT_TRUE(fails(SHMEM_TEAM_WORLD, 0, 1, 0));
}

TEST(Teams, SplitInTwoDimensions) {
    for (const int xrange : {1, 2, 3, pes() + 5}) {
        shmem_team_t row = SHMEM_TEAM_INVALID;
        shmem_team_t column = SHMEM_TEAM_INVALID;
        shmem_team_config_t config{.num_contexts = 3};
        ASSERT_EQ(shmem_team_split_2d(SHMEM_TEAM_WORLD, xrange, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                      &row, &config, 0, &column),
                  0);
        const int x = me() % xrange;
        EXPECT_EQ(shmem_team_my_pe(row), x);
        EXPECT_EQ(shmem_team_my_pe(column), me() / xrange);
        EXPECT_EQ(sum_of_members(row), sum_from(me() - x, 1, std::min(me() - x + xrange, pes())));
        EXPECT_EQ(sum_of_members(column), sum_from(x, xrange, pes()));

        EXPECT_EQ(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
        EXPECT_EQ(config.num_contexts, 0);
        EXPECT_EQ(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
        EXPECT_EQ(config.num_contexts, 3);
        EXPECT_EQ(shmem_team_get_config(row, 0, nullptr), 0);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
}

TEST(Teams, ThousandsCanLiveAtOnce) {
    std::deque<Split> teams;
    for (int i = 0; i < 3000; ++i) teams.emplace_back(SHMEM_TEAM_WORLD, 0, 1, pes());
    EXPECT_EQ(sum_of_members(teams.front()), sum_from(0, 1, pes()));
    EXPECT_EQ(sum_of_members(teams.back()), sum_from(0, 1, pes()));
}

TEST(Teams, ReusedStateDoesNotConfuseDifferentMembers) {
    for (int round = 0; round < 300; ++round) {
        const int first = round % pes();
        const Split team(SHMEM_TEAM_WORLD, first, 1, pes() - first);
        for (int i = 0; team.includes_me() && i < round % 4; ++i) {
            EXPECT_EQ(sum_of_members(team), sum_from(first, 1, pes()));
        }
    }
}

}  // namespace
