#include <array>

#include "spmd.hpp"

namespace {

using Sync = std::array<long, SHMEM_SYNC_SIZE>;

// The PEs with this one's parity.
int first() { return me() % 2; }
int size() { return (pes() - first() + 1) / 2; }
int member(std::size_t rank) { return first() + (2 * static_cast<int>(rank)); }

TEST(ActiveSets, BroadcastLeavesTheRootAlone) {
    static Sync sync{};
    for (const std::size_t count : {1U, 100U}) {
        const Symmetric<long> dest(count);
        const Symmetric<long> source(count);
        fill_with_stamps(source);
        const int root = member(as_size(size() - 1));
        shmem_broadcast64(dest.data(), source.data(), count, size() - 1, first(), 1, size(),
                          sync.data());
        expect_each(dest, [&](std::size_t i) { return me() == root ? 0 : stamp(root, i); });
    }
    EXPECT_EQ(sync, Sync{});
}

TEST(ActiveSets, DisjointSetsShareOnePSync) {
    static Sync sync{};
    const Symmetric<long> source(as_size(pes()));
    const Symmetric<long> dest(2 * as_size(pes()));
    const std::span<long> result = dest.first(as_size(size()));
    fill_with_stamps(source);
    shmem_collect64(dest.data(), source.data(), 1, first(), 1, size(), sync.data());
    expect_each(result, [](std::size_t i) { return stamp(member(i), 0); });
    shmem_sync(first(), 1, size(), sync.data());
    shmem_alltoall64(dest.data(), source.data(), 1, first(), 1, size(), sync.data());
    expect_each(result, [](std::size_t i) { return stamp(member(i), as_size(me() / 2)); });
}

TEST(ActiveSets, OverlappingSetsInTurn) {
    static std::array<Sync, 2> syncs{};
    static std::array<int, SHMEM_REDUCE_MIN_WRKDATA_SIZE> work{};
    static int value = 0;
    for (std::size_t round = 0; round < 200; ++round) {
        const int start = static_cast<int>(round * 7) % pes();
        const int members = 1 + (static_cast<int>(round) % (pes() - start));
        if (me() < start || me() >= start + members) continue;
        value = me();
        shmem_int_sum_to_all(&value, &value, 1, start, 0, members, work.data(),
                             syncs.at(round % 2).data());
        EXPECT_EQ(value, (members * start) + (members * (members - 1) / 2));
    }
}

TEST(ActiveSets, APSyncMayBeFreedAndItsPlaceReused) {
    const Symmetric<long> count;
    for (long round = 1; round <= 50; ++round) {
        const Symmetric<long> sync(SHMEM_BARRIER_SYNC_SIZE);
        shmem_long_atomic_inc(count, first());
        shmem_barrier(first(), 1, size(), sync);
        EXPECT_EQ(shmem_long_atomic_fetch(count, first()), round * size());
    }
}

}  // namespace
