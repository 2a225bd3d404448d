#include <array>
#include <cstdint>

#include "spmd.hpp"

namespace {

TEST(Rma, MovesExactlyTheBytesAskedFor) {
    const Symmetric<unsigned char> remote(70000);
    for (const std::size_t bytes : {0U, 1U, 2U, 3U, 4U, 8U, 9U, 63U, 4096U, 65537U}) {
        for (const std::size_t lead : {1U, 8U, 64U}) {
            const auto byte_of = [&](int pe, std::size_t i) {
                return static_cast<unsigned char>(
                    i < lead || i >= lead + bytes ? 0 : 1 + (stamp(pe, i) % 255));
            };
            std::vector<unsigned char> local(lead + bytes + 64);
            for (std::size_t i = 0; i < local.size(); ++i) local[i] = byte_of(me(), i);
            std::fill_n(remote.data(), local.size(), 0);
            shmem_barrier_all();
            shmem_putmem(&remote[lead], &local[lead], bytes, next());
            shmem_barrier_all();
            expect_each(remote.first(local.size()),
                        [&](std::size_t i) { return byte_of(previous(), i); });

            std::ranges::fill(local, 0);
            shmem_getmem(&local[lead], &remote[lead], bytes, next());
            expect_each(local, [&](std::size_t i) { return byte_of(me(), i); });
            shmem_barrier_all();
        }
    }
}

TEST(Rma, NothingMayBeMovedFromNowhere) {
    const Symmetric<std::uint64_t> signal;
    shmem_putmem(nullptr, nullptr, 0, next());
    shmem_long_get_nbi(nullptr, nullptr, 0, next());
    shmem_long_iput(nullptr, nullptr, 1, 1, 0, next());
    shmem_long_ibget(nullptr, nullptr, 1, 1, 0, 5, next());
    shmem_putmem_signal(nullptr, nullptr, 0, signal, 3, SHMEM_SIGNAL_SET, next());
    EXPECT_EQ(shmem_signal_wait_until(signal, SHMEM_CMP_NE, 0), 3U);
}

TEST(Rma, InterleavesBlocks) {
    for (const std::size_t block : {1U, 2U, 3U}) {
        const Symmetric<long> remote(50);
        std::vector<long> local(30);
        fill_with_stamps(local);
        shmem_long_ibput(remote, local.data(), 5, 3, block, 10, next());
        shmem_barrier_all();
        expect_each(remote, [&](std::size_t i) {
            return i % 5 < block ? stamp(previous(), (i / 5 * 3) + (i % 5)) : 0;
        });

        std::vector<long> back(40);
        shmem_long_ibget(back.data(), remote, 4, 5, block, 10, next());
        expect_each(back, [&](std::size_t i) {
            return i % 4 < block ? stamp(me(), (i / 4 * 3) + (i % 4)) : 0;
        });
    }
}

TEST(Rma, StridesMayBeNegativeOrZero) {
    static std::array<long, 4> global{};
    const std::array<long, 4> values{1, 2, 3, 4};
    shmem_long_iput(&global.back(), values.data(), -1, 1, 4, next());
    shmem_barrier_all();
    EXPECT_EQ(global, (std::array<long, 4>{4, 3, 2, 1}));
    std::array<long, 4> repeated{};
    shmem_long_iget(repeated.data(), &global[1], 1, 0, 4, next());
    EXPECT_EQ(repeated, (std::array<long, 4>{3, 3, 3, 3}));
}

TEST(Rma, ASignalArrivesAfterItsData) {
    constexpr std::size_t words = 3000;
    const Symmetric<long> inbox(words * as_size(pes()));
    static std::uint64_t arrivals = 0;
    std::vector<long> mine(words);
    fill_with_stamps(mine);
    for (int pe = 0; pe < pes(); ++pe) {
        shmem_long_put_signal_nbi(&inbox[words * as_size(me())], mine.data(), words, &arrivals, 1,
                                  SHMEM_SIGNAL_ADD, pe);
    }
    EXPECT_EQ(shmem_signal_wait_until(&arrivals, SHMEM_CMP_GE, as_size(pes())), as_size(pes()));
    expect_each(inbox, [](std::size_t i) { return stamp(static_cast<int>(i / words), i % words); });
    shmem_quiet();
}

}  // namespace
