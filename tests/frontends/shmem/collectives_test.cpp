#include <array>
#include <functional>
#include <thread>

#include "spmd.hpp"

namespace {

// On both sides of what fits in a sync, and of a tile of a reduction.
constexpr std::array<std::size_t, 9> counts{0, 1, 28, 29, 30, 31, 512, 513, 5003};
constexpr std::size_t most = 5003;

struct Group {
    shmem_team_t team;
    int rank = shmem_team_my_pe(team);
    int size = shmem_team_n_pes(team);

    long stamp_of(int member, std::size_t i) const {
        return stamp(shmem_team_translate_pe(team, member, SHMEM_TEAM_WORLD), i);
    }
    long sum_of_first(int members, std::size_t i) const {
        long sum = 0;
        for (int member = 0; member < members; ++member) sum += stamp_of(member, i);
        return sum;
    }
};

// Calls follow each other with no barrier, and each source is spoilt as soon as its call returns.
void for_each_case(const std::function<void(Group, std::size_t, long*, long*)>& collective) {
    const std::size_t room = 3 * (most + 1) * as_size(pes());
    const Symmetric<long> dest(room);
    const Symmetric<long> source(room);
    const Split half = reversed_half();
    for (shmem_team_t team : {SHMEM_TEAM_WORLD, static_cast<shmem_team_t>(half)}) {
        if (team == SHMEM_TEAM_INVALID) continue;
        for (const std::size_t count : counts) {
            const std::size_t used = 3 * (count + 1) * as_size(pes());
            std::fill_n(dest.data(), used, 0);
            fill_with_stamps(source.first(used));
            collective({team}, count, dest, source);
            std::fill_n(source.data(), used, -1);
        }
    }
}

// The element after the result must be untouched.
template <typename Expected>
void expect_result(const long* dest, std::size_t count, Expected expected) {
    expect_each(std::span(dest, count + 1),
                [&](std::size_t i) { return i < count ? expected(i) : 0; });
}

TEST(Collectives, NobodyLeavesASyncEarly) {
    const Symmetric<long> arrivals;
    for (long round = 1; round <= 1000; ++round) {
        shmem_long_atomic_inc(arrivals, 0);
        if (round % 2 == 0) {
            shmem_barrier_all();
        } else {
            shmem_quiet();
            shmem_sync(SHMEM_TEAM_WORLD);
        }
        ASSERT_GE(shmem_long_atomic_fetch(arrivals, 0), round * pes());
    }
}

TEST(Collectives, BroadcastWritesTheRootToo) {
    for_each_case([](Group group, std::size_t count, long* dest, long* source) {
        const int root = static_cast<int>(count) % group.size;
        const auto roots = [&](std::size_t i) { return group.stamp_of(root, i); };
        EXPECT_EQ(shmem_broadcast(group.team, dest, source, count, root), 0);
        expect_result(dest, count, roots);
        shmem_broadcast(group.team, source, source, count, root);
        expect_each(std::span(source, count), roots);
    });
}

TEST(Collectives, Fcollect) {
    for_each_case([](Group group, std::size_t count, long* dest, long* source) {
        EXPECT_EQ(shmem_fcollect(group.team, dest, source, count), 0);
        expect_result(dest, count * as_size(group.size), [&](std::size_t i) {
            return group.stamp_of(static_cast<int>(i / count), i % count);
        });
    });
}

TEST(Collectives, CollectTakesDifferentSizes) {
    for_each_case([](Group group, std::size_t count, long* dest, long* source) {
        const auto count_of = [&](int rank) {
            return std::array{count, std::size_t{0}, count / 3}.at(as_size(rank % 3));
        };
        std::vector<long> expected;
        for (int rank = 0; rank < group.size; ++rank) {
            for (std::size_t i = 0; i < count_of(rank); ++i)
                expected.push_back(group.stamp_of(rank, i));
        }
        EXPECT_EQ(shmem_collect(group.team, dest, source, count_of(group.rank)), 0);
        expect_result(dest, expected.size(), [&](std::size_t i) { return expected[i]; });
    });
}

TEST(Collectives, Alltoall) {
    for_each_case([](Group group, std::size_t count, long* dest, long* source) {
        EXPECT_EQ(shmem_alltoall(group.team, dest, source, count), 0);
        expect_result(dest, count * as_size(group.size), [&](std::size_t i) {
            return group.stamp_of(static_cast<int>(i / count),
                                  (as_size(group.rank) * count) + (i % count));
        });
    });
}

TEST(Collectives, StridedAlltoall) {
    for_each_case([](Group group, std::size_t count, long* dest, long* source) {
        EXPECT_EQ(shmem_alltoalls(group.team, dest, source, 2, 3, count), 0);
        expect_result(dest, 2 * count * as_size(group.size), [&](std::size_t i) {
            const std::size_t from = (as_size(group.rank) * count) + (i / 2 % count);
            return i % 2 != 0 ? 0 : group.stamp_of(static_cast<int>(i / 2 / count), 3 * from);
        });
    });
}

// `members` says how many members' values each rank's result includes.
void check_sums(int (*sum)(shmem_team_t, long*, const long*, std::size_t), int (*members)(Group)) {
    for_each_case([=](Group group, std::size_t count, long* dest, long* source) {
        const auto expected = [&](std::size_t i) { return group.sum_of_first(members(group), i); };
        EXPECT_EQ(sum(group.team, dest, source, count), 0);
        expect_result(dest, count, expected);
        EXPECT_EQ(sum(group.team, source, source, count), 0);
        expect_each(std::span(source, count), expected);
    });
}

TEST(Reductions, Sum) {
    check_sums(shmem_long_sum_reduce, [](Group group) { return group.size; });
}
TEST(Reductions, InclusiveScan) {
    check_sums(shmem_long_sum_inscan, [](Group group) { return group.rank + 1; });
}
TEST(Reductions, ExclusiveScan) {
    check_sums(shmem_long_sum_exscan, [](Group group) { return group.rank; });
}

// The order of these terms shows in their sum.
double term(int pe, std::size_t i) {
    return (pe % 2 == 0 ? 1e15 : -3.3) / static_cast<double>((stamp(pe, i) % 997) + 1);
}

void sum_terms(std::span<double> values) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = term(me(), i);
    shmem_double_sum_reduce(SHMEM_TEAM_WORLD, values.data(), values.data(), values.size());
}

TEST(Reductions, FloatingPointIsSummedInRankOrderOnOneHost) {
    const double leeway = shmem_team_n_pes(SHMEM_TEAM_SHARED) == pes() ? 0 : 1e-14;
    for (const std::size_t count : counts) {
        const Symmetric<double> values(count);
        sum_terms(values);
        for (std::size_t i = 0; i < count; ++i) {
            double sum = 0;
            for (int pe = 0; pe < pes(); ++pe) sum += term(pe, i);
            ASSERT_NEAR(values[i], sum, sum * leeway) << i;
        }
    }
}

TEST(Reductions, FloatingPointHasTheSameBitsOnEveryPeWhoeverIsLate) {
    for (const std::size_t count : {std::size_t{30}, std::size_t{512}, most}) {
        const Symmetric<double> values(count);
        std::vector<double> first(count);
        for (int late = 0; late < pes(); ++late) {
            if (me() == late) std::this_thread::sleep_for(std::chrono::milliseconds(1));
            sum_terms(values);
            shmem_barrier_all();
            if (late == 0) shmem_double_get(first.data(), values, count, 0);
            expect_each(values, [&](std::size_t i) { return first[i]; });
            shmem_barrier_all();
        }
    }
}

// Between hosts this takes several tiles, and transfers.
TEST(Reductions, SumOfMegabytes) {
    constexpr std::size_t count = 400'003;
    const Symmetric<long> dest(count + 1);
    const Symmetric<long> source(count);
    fill_with_stamps(source);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count);
    const long base = Group{SHMEM_TEAM_WORLD}.sum_of_first(pes(), 0);
    expect_result(dest, count,
                  [&](std::size_t i) { return base + (static_cast<long>(i) * pes()); });
}

}  // namespace
