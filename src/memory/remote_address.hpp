#pragma once

#include <cstddef>

namespace farside {

// A place in a peer's memory, already checked. Every peer is on this machine, so it is mapped here.
struct RemoteAddress {
    std::byte* mapped;
};

}  // namespace farside
