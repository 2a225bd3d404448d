#include <unistd.h>

#include <cstdint>

#include "spmd.hpp"

namespace {

constexpr long updates_each = 5000;

TEST(Atomics, HandOutEveryTicketOnce) {
    static long counter = 0;
    const Symmetric<int> taken(as_size(pes()) * updates_each);
    for (long i = 0; i < updates_each; ++i) {
        // Through the inline path and through the library, on one word.
        const auto volatile exported = shmem_long_atomic_fetch_inc;
        const long ticket =
            i % 2 == 0 ? shmem_long_atomic_fetch_inc(&counter, 0) : exported(&counter, 0);
        ++taken[static_cast<std::size_t>(ticket)];
    }
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, taken, taken, taken.size());
    expect_each(taken, [](std::size_t) { return 1; });
}

TEST(Atomics, CompareSwapLosesNoUpdate) {
    const Symmetric<unsigned> word;
    for (long i = 0; i < updates_each; ++i) {
        unsigned guess = 0;
        for (unsigned seen = 1;
             (seen = shmem_uint_atomic_compare_swap(word, guess, guess + 1, 0)) != guess;)
            guess = seen;
    }
    shmem_barrier_all();
    EXPECT_EQ(shmem_uint_atomic_fetch(word, 0), updates_each * pes());
}

TEST(Locks, Exclude) {
    static long lock = 0;
    const Symmetric<long> count;
    for (int i = 0; i < 500; ++i) {
        if (i % 3 != 0) {
            shmem_set_lock(&lock);
        } else {
            while (shmem_test_lock(&lock) != 0) {
            }
        }
        shmem_long_p(count, shmem_long_g(count, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    EXPECT_EQ(shmem_long_g(count, 0), 500 * pes());
    EXPECT_EQ(lock, 0);
}

TEST(Locks, ServeInTheOrderOfArrival) {
    const Symmetric<long> lock;
    const Symmetric<int> served;
    if (me() == 0) shmem_set_lock(lock);
    shmem_barrier_all();
    EXPECT_EQ(shmem_test_lock(lock), 1);
    shmem_barrier_all();

    // Only the lock's own words show that a PE has queued: it is then its predecessor's successor.
    const auto wait_until_queued = [&](int pe) {
        const auto* node = reinterpret_cast<const std::uint32_t*>(lock.data()) + 1;
        while ((shmem_uint32_atomic_fetch(node, pe - 1) & 0xffff) == 0) usleep(100);
    };
    if (me() > 1) wait_until_queued(me() - 1);
    if (me() > 0) shmem_set_lock(lock);
    if (me() == 0 && pes() > 1) wait_until_queued(pes() - 1);
    EXPECT_EQ(shmem_int_atomic_fetch_inc(served, 0), me());
    shmem_clear_lock(lock);
}

}  // namespace
