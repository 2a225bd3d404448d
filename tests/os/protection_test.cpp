#include "os/memory/protection.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "os/memory/memory_file.hpp"

namespace farside::os {
namespace {

TEST(Protection, IsTheSameHoweverTheKernelIsAsked) {
    const std::size_t page = page_size();
    const Mapping memory = Mapping::try_reserve(7 * page);
    const auto pages = [&](std::size_t first, std::size_t count) {
        return memory.range().subspan(first * page, count * page);
    };
    const MemoryFile file("shared", page);
    ASSERT_EQ(mprotect(pages(1, 2).data(), 2 * page, PROT_READ | PROT_WRITE), 0);
    ASSERT_EQ(mprotect(pages(3, 1).data(), page, PROT_READ), 0);
    map_file_onto(pages(5, 1), file.fd(), 0);

    for (const Inquiry inquiry : {Inquiry::best, Inquiry::as_on_old_kernels}) {
        EXPECT_EQ(protection_of(pages(1, 2).subspan(5, page), inquiry), Protection::writable);
        EXPECT_EQ(protection_of(pages(2, 2), inquiry), Protection::read_only);
        EXPECT_EQ(protection_of(pages(2, 3), inquiry), Protection::inaccessible);
        EXPECT_EQ(protection_of(between(page, 2 * page), inquiry), Protection::inaccessible);

        const Surroundings around = surroundings_of(pages(2, 2).subspan(1, page), inquiry);
        EXPECT_EQ(around.mappings.data(), pages(1, 3).data());
        EXPECT_EQ(around.mappings.size(), 3 * page);
        EXPECT_FALSE(around.shared);
        EXPECT_TRUE(surroundings_of(pages(5, 1), inquiry).shared);
    }
}

}  // namespace
}  // namespace farside::os
