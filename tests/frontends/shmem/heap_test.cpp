#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>

#include "spmd.hpp"

namespace {

constexpr std::size_t MiB = 1 << 20;

std::size_t resident_bytes(void* start, std::size_t bytes) {
    const auto page = as_size(getpagesize());
    std::vector<unsigned char> pages((bytes / page) + 1);
    char* const first_page =
        static_cast<char*>(start) - (reinterpret_cast<std::uintptr_t>(start) % page);
    EXPECT_EQ(mincore(first_page, bytes, pages.data()), 0);
    return page * static_cast<std::size_t>(
                      std::ranges::count_if(pages, [](int p) { return (p & 1) != 0; }));
}

TEST(Heap, ZeroBytesIsNullAndNotCollective) {
    if (me() != 0) return;
    EXPECT_EQ(shmem_malloc(0), nullptr);
    EXPECT_EQ(shmem_calloc(0, 8), nullptr);
    EXPECT_EQ(shmem_align(64, 0), nullptr);
    EXPECT_EQ(shmem_realloc(nullptr, 0), nullptr);
    shmem_free(nullptr);
}

TEST(Heap, StaysSymmetricThroughRandomUse) {
    std::mt19937 random(7);
    std::vector<std::span<long>> blocks(12);
    for (int step = 0; step < 200; ++step) {
        std::span<long>& block = blocks[random() % blocks.size()];
        const std::size_t count = random() % 4 == 0 ? 0 : 1 + (random() % (2U << (random() % 16)));
        auto* const moved = static_cast<long*>(shmem_realloc(block.data(), count * sizeof(long)));
        expect_each(std::span(moved, std::min(count, block.size())),
                    [](std::size_t i) { return stamp(me(), i); });
        block = {moved, count};
        fill_with_stamps(block);
        shmem_barrier_all();
        if (count != 0) {
            EXPECT_EQ(shmem_long_g(&block.back(), next()), stamp(next(), count - 1));
        }
    }
    for (const std::span<long> block : blocks) shmem_free(block.data());
}

TEST(Heap, Aligns) {
    const Symmetric<char> in_the_way;
    for (std::size_t alignment = 8; alignment <= 256 * MiB; alignment *= 8) {
        void* block = shmem_align(alignment, 3);
        ASSERT_NE(block, nullptr);
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
        shmem_free(block);
    }
}

TEST(Heap, CallocZeroesReusedMemoryAndOnlyThat) {
    for (const std::size_t bytes : {std::size_t{100}, MiB + 100}) {
        const Symmetric<char> before;
        void* dirty = shmem_malloc_with_hints(bytes, SHMEM_MALLOC_ATOMICS_REMOTE);
        const Symmetric<char> after;
        before.value() = after.value() = 1;
        std::memset(dirty, 0xff, bytes);
        shmem_free(dirty);
        const Symmetric<char> clean(bytes);
        EXPECT_EQ(static_cast<std::size_t>(std::ranges::count(clean, 0)), bytes);
        EXPECT_EQ(before.value() + after.value(), 2);
    }
}

TEST(Heap, CostsOnlyWhatIsTouched) {
    constexpr std::size_t bytes = 256 * MiB;
    auto* block = static_cast<char*>(shmem_calloc(1, bytes));
    const Symmetric<char> in_the_way(bytes / 2);  // a small one could fit in an earlier gap
    shmem_char_p(block + bytes - 1, 'x', next());
    auto* const moved = static_cast<char*>(shmem_realloc(block, 2 * bytes));
    EXPECT_NE(moved, block);
    EXPECT_EQ(moved[bytes - 1], 'x');
    EXPECT_LE(resident_bytes(moved, 2 * bytes), 4 * MiB);

    std::memset(moved, 1, 8 * MiB);
    shmem_free(moved);
    EXPECT_LE(resident_bytes(moved, 2 * bytes), 4 * MiB);
}

TEST(Heap, FailureIsNullEverywhereAndHarmless) {
    const Symmetric<long> kept;
    kept.value() = 5;
    EXPECT_EQ(shmem_malloc(SIZE_MAX), nullptr);
    EXPECT_EQ(shmem_calloc(SIZE_MAX / 2 + 2, 2), nullptr);
    EXPECT_EQ(shmem_align(std::size_t{1} << 62, 8), nullptr);
    EXPECT_EQ(shmem_realloc(kept.data(), std::size_t{1} << 60), nullptr);
    EXPECT_EQ(shmem_long_g(kept, next()), 5);
    EXPECT_NE(Symmetric<long>(100).data(), nullptr);
}

TEST(Heap, OldNames) {
    auto* word = static_cast<long*>(shmalloc(8));
    *word = me();
    word = static_cast<long*>(shrealloc(word, 999));
    EXPECT_EQ(shmem_long_g(word, next()), next());
    void* aligned = shmemalign(4096, 1);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned) % 4096, 0U);
    shfree(aligned);
    shfree(word);
}

}  // namespace
