#include <array>
#include <cstdint>
#include <set>

#include "spmd.hpp"

namespace {

TEST(Waits, EveryComparison) {
    static int value = -1;
    const auto results = [](int cmp) {
        return std::array{shmem_int_test(&value, cmp, -2), shmem_int_test(&value, cmp, -1),
                          shmem_int_test(&value, cmp, 0)};
    };
    EXPECT_EQ(results(SHMEM_CMP_EQ), (std::array{0, 1, 0}));
    EXPECT_EQ(results(SHMEM_CMP_NE), (std::array{1, 0, 1}));
    EXPECT_EQ(results(SHMEM_CMP_GT), (std::array{1, 0, 0}));
    EXPECT_EQ(results(SHMEM_CMP_GE), (std::array{1, 1, 0}));
    EXPECT_EQ(results(SHMEM_CMP_LT), (std::array{0, 0, 1}));
    EXPECT_EQ(results(SHMEM_CMP_LE), (std::array{0, 1, 1}));
    static std::uint64_t large = UINT64_MAX;
    EXPECT_EQ(shmem_uint64_test(&large, SHMEM_CMP_GT, 1), 1);
}

TEST(Waits, EmptySetsReturnAtOnce) {
    const Symmetric<long> flags(2);
    const std::array excluded{1, 1};
    std::array<std::size_t, 2> indices{};
    for (const std::size_t count : {0U, 2U}) {
        shmem_long_wait_until_all(flags, count, excluded.data(), SHMEM_CMP_EQ, 1);
        EXPECT_EQ(shmem_long_test_all(flags, count, excluded.data(), SHMEM_CMP_EQ, 1), 1);
        EXPECT_EQ(shmem_long_wait_until_any(flags, count, excluded.data(), SHMEM_CMP_EQ, 0),
                  SIZE_MAX);
        EXPECT_EQ(shmem_long_test_any(flags, count, excluded.data(), SHMEM_CMP_EQ, 0), SIZE_MAX);
        EXPECT_EQ(shmem_long_wait_until_some(flags, count, indices.data(), excluded.data(),
                                             SHMEM_CMP_EQ, 0),
                  0U);
    }
    EXPECT_EQ(shmem_long_test_all_vector(nullptr, 0, nullptr, SHMEM_CMP_EQ, nullptr), 1);
}

TEST(Waits, AnyReturnsEveryIndexInTimeEvenWhenArraysTakeTurns) {
    const std::array<Symmetric<long>, 2> arrays{Symmetric<long>(8), Symmetric<long>(8)};
    std::array<std::set<std::size_t>, 2> returned;
    for (std::size_t call = 0; call < 200; ++call) {
        returned.at(call % 2).insert(
            shmem_long_wait_until_any(arrays.at(call % 2), 8, nullptr, SHMEM_CMP_EQ, 0));
    }
    EXPECT_EQ(returned[0].size(), 8U);
    EXPECT_EQ(returned[1].size(), 8U);
}

TEST(Waits, SomeCollectsEachPeOnce) {
    const std::size_t count = as_size(pes());
    const Symmetric<long> flags(count);
    std::vector<long> wanted(count);
    for (int pe = 0; pe < pes(); ++pe) {
        wanted[as_size(pe)] = stamp(pe, 0);
        shmem_long_atomic_set(&flags[as_size(me())], stamp(me(), 0), pe);
    }
    std::vector<int> times(count);
    std::vector<std::size_t> indices(count);
    while (const std::size_t found = shmem_long_wait_until_some_vector(
               flags, count, indices.data(), times.data(), SHMEM_CMP_EQ, wanted.data())) {
        for (std::size_t i = 0; i < found; ++i) ++times[indices[i]];
    }
    expect_each(times, [](std::size_t) { return 1; });
}

TEST(Waits, PassATokenRoundTheRing) {
    const Symmetric<long> token;
    for (long lap = 1; lap <= 200; ++lap) {
        if (me() == 0) shmem_long_p(token, lap, next());
        shmem_wait(token, lap - 1);
        EXPECT_EQ(token.value(), lap);
        if (me() != 0) shmem_long_p(token, lap, next());
    }
}

}  // namespace
