#pragma once

#include <array>
#include <cstdint>

#include "nccl/abi.hpp"
#include "transport/address.hpp"

namespace farside::nccl {

// What NCCL carries from a listener to a sender. The sender's NCCL keeps it between calls.
struct Handle {
    std::array<std::byte, abi::handle_bytes - sizeof(std::uint64_t)> contact{};
    std::uint64_t attempt = 0;  // the sender's, once it has begun to connect
};

// How to call a listener. A whole address is too long for a handle, so this has only some rails,
// and leaves out what any peer of the same provider knows.
struct Contact {
    Address address;
    std::uint64_t box = 0;

    // It takes as many rails as fit, those of the device first, and containers' bridges last.
    Handle pack(const RailSet& device) const;
    // Throws unless it is whole, and of the same provider as `ours`.
    static Contact unpack(const Handle& handle, const RailAddress& ours);
};

}  // namespace farside::nccl
