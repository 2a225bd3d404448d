#include <deque>
#include <functional>
#include <thread>

#include "spmd.hpp"

namespace {

constexpr std::size_t threads = 4;
constexpr long rounds = 200;

void in_threads(const std::function<void(std::size_t)>& work) {
    int level = 0;
    shmem_query_thread(&level);
    ASSERT_EQ(level, SHMEM_THREAD_MULTIPLE);
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (std::size_t thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
}

TEST(Threads, MakeContextsAndCommunicate) {
    const Symmetric<long> count;
    in_threads([&](std::size_t) {
        for (long round = 0; round < rounds; ++round) {
            shmem_ctx_t ctx = SHMEM_CTX_INVALID;
            ASSERT_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
            shmem_ctx_long_atomic_inc(ctx, count, next());
            shmem_long_atomic_inc(count, next());
            shmem_ctx_destroy(ctx);
        }
    });
    shmem_barrier_all();
    EXPECT_EQ(count.value(), 2 * rounds * long{threads});
}

TEST(Threads, FloodTheirOwnContextsAndASharedOne) {
    constexpr long additions = 20'000;
    const Symmetric<long> totals(threads + 1);
    in_threads([&](std::size_t thread) {
        shmem_ctx_t ctx = SHMEM_CTX_INVALID;
        ASSERT_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
        for (long i = 1; i <= additions; ++i) {
            shmem_ctx_long_atomic_inc(ctx, &totals[thread], next());
            shmem_long_atomic_inc(&totals[threads], next());
            if (i % 7000 != 0) continue;
            shmem_ctx_quiet(ctx);
            ASSERT_EQ(shmem_long_atomic_fetch(&totals[thread], next()), i);
        }
        shmem_ctx_destroy(ctx);
    });
    shmem_barrier_all();
    expect_each(totals,
                [](std::size_t i) { return i < threads ? additions : additions * long{threads}; });
}

TEST(Threads, SplitAndReduceOnDifferentTeams) {
    const Symmetric<long> values(threads);
    std::deque<Split> parents;
    for (std::size_t i = 0; i < threads; ++i) parents.emplace_back(SHMEM_TEAM_WORLD, 0, 1, pes());
    in_threads([&](std::size_t thread) {
        for (long round = 0; round < rounds / 4; ++round) {
            const Split team(parents[thread], pes() - 1, -1, pes());
            values[thread] = stamp(0, thread) + round;
            shmem_long_sum_reduce(team, &values[thread], &values[thread], 1);
            ASSERT_EQ(values[thread], (stamp(0, thread) + round) * pes());
        }
    });
}

TEST(Threads, ReduceOnOneActiveSetWithDifferentPSyncs) {
    const Symmetric<long> values(threads);
    const Symmetric<long> syncs(threads * SHMEM_REDUCE_SYNC_SIZE);
    in_threads([&](std::size_t thread) {
        for (long round = 0; round < rounds; ++round) {
            values[thread] = stamp(0, thread) + round;
            shmem_long_sum_to_all(&values[thread], &values[thread], 1, 0, 0, pes(), nullptr,
                                  &syncs[thread * SHMEM_REDUCE_SYNC_SIZE]);
            ASSERT_EQ(values[thread], (stamp(0, thread) + round) * pes());
        }
    });
}

TEST(Threads, ShareALock) {
    const Symmetric<long> lock;
    const Symmetric<long> count;
    in_threads([&](std::size_t) {
        for (long round = 0; round < rounds / 4; ++round) {
            shmem_set_lock(lock);
            shmem_long_p(count, shmem_long_g(count, 0) + 1, 0);
            shmem_clear_lock(lock);
        }
    });
    shmem_barrier_all();
    EXPECT_EQ(shmem_long_g(count, 0), rounds / 4 * long{threads} * pes());
}

TEST(Threads, AWaitBlocksOnlyItsOwnThread) {
    const Symmetric<long> flags(threads);
    in_threads([&](std::size_t thread) {
        if (thread != 0) shmem_long_wait_until(&flags[thread - 1], SHMEM_CMP_EQ, 1);
        shmem_long_atomic_set(&flags[thread], 1, next());
    });
    shmem_barrier_all();
    expect_each(flags, [](std::size_t) { return 1; });
}

}  // namespace
