#include "os/net/ip.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "os/net/socket_address.hpp"

namespace farside::os {
namespace {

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

}  // namespace

IpAddress IpAddress::of(const sockaddr* address, const sockaddr* mask) {
    IpAddress ip{ip_in(address)};
    std::size_t bits = mask == nullptr ? ip.bytes.size() * 8 : 0;
    for (const std::byte part : ip_in(mask))
        bits += static_cast<std::size_t>(std::popcount(std::to_integer<unsigned>(part)));
    ip.prefix_bits = static_cast<std::uint8_t>(bits);
    return ip;
}

IpAddress IpAddress::of(ByteView socket_address) {
    if (socket_address.empty()) return {};
    SocketAddress::Native address{};
    std::memcpy(&address, socket_address.data(),
                std::min(sizeof address.v6, socket_address.size()));
    return of(&address.any);
}

int IpAddress::family() const { return bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6; }

bool IpAddress::valid() const {
    return (empty() || bytes.size() == sizeof(in_addr) || bytes.size() == sizeof(in6_addr)) &&
           prefix_bits <= bytes.size() * 8;
}

bool IpAddress::is_loopback() const {
    if (family() == AF_INET) return bytes[0] == std::byte{IN_LOOPBACKNET};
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

IpAddress IpAddress::subnet() const {
    IpAddress cleared = *this;
    for (std::size_t bit = prefix_bits; bit < 8 * bytes.size(); ++bit)
        cleared.bytes[bit / 8] &= ~(std::byte{0x80} >> (bit % 8));
    return cleared;
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (empty()) return "";
    ::inet_ntop(family(), bytes.data(), text.data(), text.size());
    return fmt::format("{}/{}", text.data(), prefix_bits);
}

std::optional<Blob> source_for(const IpAddress& destination) {
    SocketAddress::Native address = SocketAddress{destination, 0}.native();
    // Connecting a datagram socket only consults the routing table.
    const Fd socket(::socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    socklen_t length = address.size;
    if (!socket || ::connect(socket.get(), &address.any, length) != 0 ||
        ::getsockname(socket.get(), &address.any, &length) != 0) {
        return std::nullopt;
    }
    return ip_in(&address.any);
}

}  // namespace farside::os
