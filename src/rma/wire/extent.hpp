#pragma once

#include <cstddef>
#include <cstdint>

namespace farside::rma {

// A range of the target's region. A table of them is sent as it lies in memory.
struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;

    static void fields(auto& self, auto& codec) { codec(self.offset, self.bytes); }
};

// In one table.
inline constexpr std::size_t most_extents = 256;

}  // namespace farside::rma
