#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "os/net/socket_address.hpp"

namespace farside::tcp {

// libfabric has a provider called tcp, which cannot talk to this rail.
inline constexpr std::string_view family = "farside-tcp";

// An endpoint's name, as its peers get it.
struct Name {
    static constexpr std::size_t most_addresses = 32;

    std::uint64_t id = 0;      // it answers a call with this, and calls with it
    std::uint64_t secret = 0;  // a caller must show this
    // Where it may be reached. An endpoint that only calls has none.
    std::vector<os::SocketAddress> addresses;

    Blob pack() const {
        Blob packed;
        Encoder{packed}(*this);
        return packed;
    }
    // Throws unless it is well formed.
    static Name unpack(ByteView bytes) {
        Name name;
        Decoder decode(bytes, "name of a TCP endpoint");
        decode(name);
        decode.finish();
        decode.require(name.addresses.size() <= most_addresses);
        for (const os::SocketAddress& each : name.addresses)
            decode.require(!each.ip.empty() && each.ip.valid());
        return name;
    }
    std::vector<os::IpAddress> ips() const {
        std::vector<os::IpAddress> all;
        all.reserve(addresses.size());
        for (const os::SocketAddress& each : addresses) all.push_back(each.ip);
        return all;
    }

    static void fields(auto& self, auto& codec) { codec(self.id, self.secret, self.addresses); }
};

}  // namespace farside::tcp
