#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <vector>

#include "base/codec.hpp"
#include "os/identity.hpp"
#include "os/net/ip.hpp"

namespace farside {

// Those of libfabric's sockets carry whole stripes. Its other rails keep to the usual size, beyond
// which a transfer beats the copies that a message needs.
inline constexpr std::size_t largest_message = 262'272;
inline constexpr std::size_t usual_message = 16'384;
// What small operations fill. A message over a socket costs so much that long ones pay.
inline constexpr std::size_t largest_batch = 64'000;
// The least that a rail must carry.
inline constexpr std::size_t smallest_message_limit = 512;

inline constexpr std::size_t most_rails = 255;
using RailSet = std::bitset<most_rails>;

// Engines understand each other only if this is the same.
inline constexpr std::uint8_t protocol_version = 2;

// What a peer needs to know about one rail.
struct RailAddress {
    std::string family;  // only rails of one family can reach each other
    std::string name;
    Blob endpoint;
    os::IpAddress ip;
    std::uint32_t max_message = 0;

    bool operator==(const RailAddress&) const = default;
    static void fields(auto& self, auto& codec) {
        codec(self.family, self.name, self.endpoint, self.ip, self.max_message);
    }
};

// How to reach an engine. docs/keys.md gives the format.
struct Address {
    static constexpr Envelope envelope{"FSA", 2, "address", 1};

    std::uint64_t engine = 0;  // a secret: it answers only those who know this
    os::HostId host;
    std::vector<RailAddress> rails;
    // The version of the engine's messages. An address of version 1 does not say, and means 1.
    std::uint8_t protocol = protocol_version;

    Blob pack() const;
    static Address unpack(ByteView bytes);

    // A hash of it all, which names the engine without opening it.
    std::uint64_t public_id() const;

    bool valid() const;
    bool operator==(const Address&) const = default;
    static void fields(auto& self, auto& codec) { codec(self.engine, self.host, self.rails); }
    std::uint8_t format_version() const { return protocol == 1 ? 1 : envelope.version; }
};

}  // namespace farside
