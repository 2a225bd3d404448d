#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/codec.hpp"

struct sockaddr;

namespace farside::os {

// An interface's IPv4 or IPv6 address, and its subnet. Empty for a device that has none.
struct IpAddress {
    Blob bytes;
    std::uint8_t prefix_bits = 0;

    // Empty if it is null, or of another family. Without a mask, it is alone in its subnet.
    static IpAddress of(const sockaddr* address, const sockaddr* mask = nullptr);
    // The same from a socket address's bytes.
    static IpAddress of(ByteView socket_address);

    bool empty() const { return bytes.empty(); }
    bool valid() const;
    int family() const;  // AF_INET or AF_INET6
    bool is_loopback() const;
    bool is_link_local_v6() const;
    bool shares_subnet_with(const IpAddress& other) const;
    // With the bits beyond its prefix cleared.
    IpAddress subnet() const;
    std::string text() const;

    bool operator==(const IpAddress&) const = default;
    static void fields(auto& self, auto& codec) { codec(self.bytes, self.prefix_bits); }
};

// The bytes of the address that this host would send from, if it has a route. It sends nothing.
std::optional<Blob> source_for(const IpAddress& destination);

}  // namespace farside::os
