#include "os/memory/unmap_watch.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <vector>

#include "os/memory/memory_file.hpp"

namespace farside::os {
namespace {

class Watching : public testing::Test {
  protected:
    void SetUp() override {
        if (!UnmapWatch::start(pages(0, 1))) GTEST_SKIP() << "userfaultfd is not allowed here";
    }
    Bytes pages(std::size_t first, std::size_t count) const {
        return memory_.range().subspan(first * page_size(), count * page_size());
    }
    static void replace(Bytes range) {
        ASSERT_NE(mmap(range.data(), range.size(), PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                  MAP_FAILED);
    }

  private:
    Mapping memory_ = Mapping::try_allocate(400 * page_size());
};

TEST_F(Watching, NoticesEveryWayInWhichPagesGo) {
    std::vector<std::unique_ptr<UnmapWatch>> watches(5);
    for (std::size_t i = 0; i < 5; ++i) watches[i] = UnmapWatch::start(pages(2 * i, 2));
    munmap(pages(1, 1).data(), page_size());
    replace(pages(1, 1));
    replace(pages(2, 1));
    madvise(pages(4, 1).data(), page_size(), MADV_DONTNEED);
    mremap(pages(6, 1).data(), page_size(), page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
           pages(20, 1).data());
    replace(pages(6, 1));
    for (std::size_t i = 0; i < 5; ++i) EXPECT_EQ(watches[i]->intact(), i == 4) << i;
}

TEST_F(Watching, OneWatchEndingLeavesThoseThatOverlapIt) {
    const auto inner = UnmapWatch::start(pages(2, 2));
    UnmapWatch::start(pages(0, 8)).reset();
    EXPECT_TRUE(inner->intact());
    replace(pages(3, 1));
    EXPECT_FALSE(inner->intact());
}

TEST_F(Watching, LeavesAMappingFreeToGrow) {
    const std::size_t size = 8 * page_size();
    void* const start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto watch =
        UnmapWatch::start({static_cast<std::byte*>(start) + page_size(), page_size()});
    void* const grown = mremap(start, size, 1000 * size, MREMAP_MAYMOVE);
    ASSERT_NE(grown, MAP_FAILED);
    EXPECT_EQ(watch->intact(), grown == start);
    munmap(grown, 1000 * size);
}

TEST_F(Watching, MissesNothingInAFloodOfEvents) {
    std::vector<std::unique_ptr<UnmapWatch>> watches(200);
    for (std::size_t i = 0; i < 200; ++i) watches[i] = UnmapWatch::start(pages(2 * i, 1));
    for (std::size_t i = 0; i < 200; ++i) replace(pages(2 * i, 1));
    for (const auto& watch : watches) EXPECT_FALSE(watch->intact());
}

// Whoever else has the file could punch a hole in it, and no event would tell.
TEST_F(Watching, RefusesSharedMemory) {
    const MemoryFile file("watched", 2 * page_size());
    const Mapping view = Mapping::of_file(file.fd(), 0, 2 * page_size());
    EXPECT_EQ(UnmapWatch::start(view.range()), nullptr);

    ASSERT_NE(UnmapWatch::start(pages(4, 2)), nullptr);
    map_file_onto(pages(4, 2), file.fd(), 0);
    EXPECT_EQ(UnmapWatch::start(pages(4, 2)), nullptr) << "where private memory was";
}

}  // namespace
}  // namespace farside::os
