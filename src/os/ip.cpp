#include "os/ip.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

#include "os/fd.hpp"

namespace farside::os {
namespace {

union SocketAddress {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
};

template <typename T>
Blob copy_of(const T& value) {
    const ByteView bytes = std::as_bytes(std::span(&value, 1));
    return {bytes.begin(), bytes.end()};
}

Blob ip_in(const sockaddr* address) {
    if (address == nullptr) return {};
    if (address->sa_family == AF_INET) {
        return copy_of(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
    }
    if (address->sa_family != AF_INET6) return {};
    return copy_of(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

int family_of(const IpAddress& ip) {
    return ip.bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6;
}

}  // namespace

IpAddress IpAddress::of_local_socket(ByteView socket_address) {
    if (socket_address.empty()) return {};
    SocketAddress address{};
    std::memcpy(&address, socket_address.data(), std::min(sizeof address, socket_address.size()));
    IpAddress ip{ip_in(&address.any)};
    ip.prefix_bits = static_cast<std::uint8_t>(ip.bytes.size() * 8);

    ifaddrs* first = nullptr;
    if (ip.empty() || ::getifaddrs(&first) != 0) return ip;
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, ::freeifaddrs);
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (ip_in(entry->ifa_addr) != ip.bytes) continue;
        int bits = 0;
        for (const std::byte part : ip_in(entry->ifa_netmask)) {
            bits += std::popcount(std::to_integer<unsigned>(part));
        }
        ip.prefix_bits = static_cast<std::uint8_t>(bits);
    }
    return ip;
}

bool IpAddress::valid() const {
    return (empty() || bytes.size() == sizeof(in_addr) || bytes.size() == sizeof(in6_addr)) &&
           prefix_bits <= bytes.size() * 8;
}

bool IpAddress::is_loopback() const {
    if (family_of(*this) == AF_INET) return bytes[0] == std::byte{IN_LOOPBACKNET};
    return bytes == copy_of(in6addr_loopback);
}

bool IpAddress::is_link_local_v6() const {
    return bytes.size() == sizeof(in6_addr) && bytes[0] == std::byte{0xfe} &&
           (bytes[1] & std::byte{0xc0}) == std::byte{0x80};
}

bool IpAddress::shares_subnet_with(const IpAddress& other) const {
    if (empty() || bytes.size() != other.bytes.size()) return false;
    for (unsigned bit = 0; bit < std::max(prefix_bits, other.prefix_bits); ++bit) {
        const std::byte differing = bytes[bit / 8] ^ other.bytes[bit / 8];
        if ((differing & (std::byte{0x80} >> (bit % 8))) != std::byte{0}) return false;
    }
    return true;
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (empty()) return "";
    ::inet_ntop(family_of(*this), bytes.data(), text.data(), text.size());
    return fmt::format("{}/{}", text.data(), prefix_bits);
}

std::optional<Blob> source_for(const IpAddress& destination) {
    SocketAddress address{};
    const int family = family_of(destination);
    address.any.sa_family = static_cast<sa_family_t>(family);
    std::memcpy(
        family == AF_INET ? static_cast<void*>(&address.v4.sin_addr) : &address.v6.sin6_addr,
        destination.bytes.data(), destination.bytes.size());
    // Connecting a datagram socket only consults the routing table.
    const Fd socket(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    socklen_t length = sizeof address;
    if (!socket || ::connect(socket.get(), &address.any, length) != 0 ||
        ::getsockname(socket.get(), &address.any, &length) != 0) {
        return std::nullopt;
    }
    return ip_in(&address.any);
}

}  // namespace farside::os
