#include "os/net/socket_address.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <memory>

#include "base/error.hpp"

namespace farside::os {

SocketAddress::Native SocketAddress::native(unsigned interface) const {
    Native out{};
    if (ip.family() == AF_INET) {
        out.v4 = {AF_INET, htons(port), {}, {}};
        std::memcpy(&out.v4.sin_addr, ip.bytes.data(), sizeof(in_addr));
        out.size = sizeof out.v4;
    } else {
        out.v6 = {AF_INET6, htons(port), 0, {}, ip.is_link_local_v6() ? interface : 0};
        std::memcpy(&out.v6.sin6_addr, ip.bytes.data(), sizeof(in6_addr));
        out.size = sizeof out.v6;
    }
    return out;
}

std::vector<SocketAddress> SocketAddress::look_up(const std::string& host, std::uint16_t port) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0)
        throw Error("cannot look up {:?}: {}", host, ::gai_strerror(error));
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, ::freeaddrinfo);
    std::vector<SocketAddress> found;
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
        found.push_back({IpAddress::of(each->ai_addr), port});
    return found;
}

std::string SocketAddress::text() const {
    const std::string with_prefix = ip.text();
    const std::string host = with_prefix.substr(0, with_prefix.find('/'));
    return ip.family() == AF_INET ? fmt::format("{}:{}", host, port)
                                  : fmt::format("[{}]:{}", host, port);
}

Fd open_tcp_socket(const IpAddress& like) {
    return Fd::adopt(::socket(like.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                     "open a TCP socket");
}

Fd listen_on(SocketAddress& address, const std::optional<PortRange>& ports, unsigned interface) {
    // Empty if that port is taken.
    const auto try_port = [&](std::uint16_t port) {
        Fd socket = open_tcp_socket(address.ip);
        const int yes = 1;  // or the connections of a job that has just ended would hold the port
        if (ports) ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
        SocketAddress::Native bound = SocketAddress{address.ip, port}.native(interface);
        if (::bind(socket.get(), &bound.any, bound.size) != 0 ||
            ::listen(socket.get(), SOMAXCONN) != 0 ||
            ::getsockname(socket.get(), &bound.any, &bound.size) != 0) {
            if (errno == EADDRINUSE) return Fd();
            throw_errno("listen on {}", SocketAddress{address.ip, port}.text());
        }
        address.port = ntohs(bound.v4.sin_port);
        return socket;
    };
    if (Fd socket = address.port == 0 ? Fd() : try_port(address.port)) return socket;
    const PortRange range = ports.value_or(PortRange());
    for (unsigned port = range.low; port <= range.high; ++port) {
        if (Fd socket = try_port(static_cast<std::uint16_t>(port))) return socket;
    }
    refuse_for_lack_of_ports(address.ip.text(), ports);
}

void refuse_for_lack_of_ports(const std::string& where, const std::optional<PortRange>& ports) {
    throw Error(Fault::no_resources, "cannot listen on {}: every port of {} is taken; widen that",
                where,
                ports ? fmt::format("FARSIDE_PORTS={}-{}", ports->low, ports->high)
                      : "net.ipv4.ip_local_port_range");
}

}  // namespace farside::os
