#include "spmd.hpp"

namespace {

TEST(Contexts, UseTheirTeamsNumbering) {
    const Symmetric<long> words(2);
    {
        const Split half = reversed_half();
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
        EXPECT_EQ(shmem_team_create_ctx(half, SHMEM_CTX_SERIALIZED, &ctx) == 0, half.includes_me());
        shmem_team_t team = SHMEM_TEAM_WORLD;
        EXPECT_EQ(shmem_ctx_get_team(ctx, &team) == 0, half.includes_me());
        EXPECT_EQ(team, static_cast<shmem_team_t>(half));
        if (half.includes_me()) {
            const long value = 9;
            shmem_ctx_long_atomic_inc(ctx, words, 0);
            shmem_ctx_long_iput(ctx, &words[1], &value, 1, 1, 1, shmem_team_my_pe(half));
            EXPECT_EQ(shmem_ctx_long_g(ctx, &words[1], shmem_team_my_pe(half)), 9);
            EXPECT_EQ(words[1], 9);
        }
    }  // the team takes its context with it
    shmem_barrier_all();
    EXPECT_EQ(words.value(), me() == pes() - 1 ? (pes() + 1) / 2 : 0);
}

TEST(Contexts, TensOfThousandsCanLiveAtOnce) {
    const Symmetric<long> count;
    std::vector<shmem_ctx_t> contexts(20000);
    for (shmem_ctx_t& ctx : contexts)
        ASSERT_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE, &ctx), 0);
    for (shmem_ctx_t ctx : contexts) {
        shmem_ctx_long_atomic_inc(ctx, count, next());
        shmem_ctx_destroy(ctx);
    }
    shmem_sync_all();
    EXPECT_EQ(count.value(), 20000);
}

TEST(Contexts, SessionsChangeNoResult) {
    const Symmetric<long> count;
    shmem_ctx_t ctx = SHMEM_CTX_INVALID;
    const shmem_ctx_session_config_t config{.total_ops = 10};
    for (int valid = 0; valid < 2; ++valid) {
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_ctx_session_start(ctx, 0, nullptr, 0);
        for (int i = 0; i < 100 * valid; ++i) shmem_ctx_long_atomic_inc(ctx, count, next());
        shmem_ctx_fence(ctx);
        shmem_ctx_session_stop(ctx);
        shmem_ctx_quiet(ctx);
        shmem_ctx_destroy(ctx);
        if (valid == 0) shmem_ctx_create(0, &ctx);
    }
    shmem_sync_all();
    EXPECT_EQ(count.value(), 100);
}

TEST(Contexts, FenceOrdersDataBeforeItsFlag) {
    const Symmetric<long> data(64);
    const Symmetric<long> flags(2);
    for (long round = 1; round <= 500; ++round) {
        for (long& word : data) shmem_long_p(&word, round, next());
        shmem_fence();
        shmem_long_atomic_set(flags, round, next());
        shmem_long_wait_until(flags, SHMEM_CMP_EQ, round);
        expect_each(data, [&](std::size_t) { return round; });
        shmem_long_atomic_set(&flags[1], round, previous());
        shmem_long_wait_until(&flags[1], SHMEM_CMP_EQ, round);
    }
}

// Each PE writes, completes, then reads what its neighbour wrote. They cannot all miss each other.
TEST(Contexts, QuietCompletesBeforeLaterReads) {
    constexpr std::size_t rounds = 4000;
    const Symmetric<int> marks(rounds);
    const Symmetric<int> seen(rounds);
    const int home = me();
    const int neighbour = next();
    for (std::size_t i = 0; i < rounds; ++i) {
        if (i % 8 == 0) shmem_sync_all();
        shmem_int_p(&marks[i], 1, home);
        if (i % 2 == 0) {
            shmem_quiet();
        } else {
            shmem_pe_quiet(&home, 1);
        }
        seen[i] = shmem_int_g(&marks[i], neighbour);
    }
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, seen, seen, rounds);
    expect_each(seen, [](std::size_t) { return 1; });
}

}  // namespace
