#include <array>

#include "spmd.hpp"

namespace {

TEST(Setup, NamesItself) {
    int major = 0;
    int minor = 0;
    std::array<char, SHMEM_MAX_NAME_LEN> name{};
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name.data());
    shmem_pcontrol(1, "ignored");
    EXPECT_EQ(major, 1);
    EXPECT_EQ(minor, 6);
    EXPECT_STREQ(name.data(), "Farside");
}

TEST(Setup, NumbersEveryPeOnce) {
    const Symmetric<int> seen(as_size(pes()));
    shmem_int_atomic_inc(&seen[as_size(me())], 0);
    shmem_barrier_all();
    expect_each(seen, [](std::size_t) { return me() == 0 ? 1 : 0; });
    EXPECT_EQ(_my_pe(), me());
    EXPECT_EQ(_num_pes(), pes());
    EXPECT_TRUE(shmem_pe_accessible(pes() - 1));
    EXPECT_FALSE(shmem_pe_accessible(pes()));
    EXPECT_FALSE(shmem_pe_accessible(-1));
}

TEST(Setup, AnInnerFinalizeIsABarrierAndFreesNothing) {
    const Symmetric<long> word;
    shmem_init();
    shmem_long_p(word, stamp(me(), 0), next());
    shmem_finalize();
    int initialised = 0;
    shmem_query_initialized(&initialised);
    EXPECT_TRUE(initialised);
    EXPECT_EQ(word.value(), stamp(previous(), 0));
}

TEST(Setup, StartsAgainAfterTheLastFinalize) {
    static long global = 0;
    int level = 0;
    shmem_query_thread(&level);
    for (long round = 1; round <= 3; ++round) {
        shmem_finalize();
        int answer = 1;
        shmem_query_initialized(&answer);
        EXPECT_FALSE(answer);
        EXPECT_EQ(shmem_init_thread(level, &answer), 0);
        EXPECT_EQ(answer, level);

        static std::array<long, SHMEM_SYNC_SIZE> sync{};
        const Symmetric<long> word;
        shmem_long_atomic_add(&global, 1, next());
        shmem_long_p(word, round, next());
        shmem_barrier(0, 0, pes(), sync.data());
        EXPECT_EQ(global, round);
        EXPECT_EQ(word.value(), round);
    }
}

}  // namespace
