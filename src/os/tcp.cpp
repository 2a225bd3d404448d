#include "os/tcp.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "os/ip.hpp"

namespace farside::os {
namespace {

bool becomes_ready(const Fd& socket, short event, Clock::time_point deadline) {
    for (Clock::time_point now = Clock::now(); now < deadline; now = Clock::now()) {
        pollfd wanted{socket.get(), event, 0};
        const auto patience = std::min<Clock::duration>(deadline - now, 1h);
        if (::poll(&wanted, 1, static_cast<int>(patience / 1ms) + 1) > 0) return true;
    }
    return false;
}

sockaddr_storage socket_address_in(ByteView bytes) {
    sockaddr_storage address{};
    std::memcpy(&address, bytes.data(), std::min(bytes.size(), sizeof address));
    return address;
}

Fd open_socket(const sockaddr_storage& address) {
    return Fd::adopt(::socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                     "open a TCP socket");
}

Blob address_on_interface(const std::string& prefix) {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) throw_errno("list the network's interfaces");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, ::freeifaddrs);
    Blob best;
    int least_doubt = INT32_MAX;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::string_view name = entry->ifa_name;
        const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
        if ((family != AF_INET && family != AF_INET6) || (entry->ifa_flags & IFF_RUNNING) == 0 ||
            !name.starts_with(prefix))
            continue;
        const ByteView address(reinterpret_cast<const std::byte*>(entry->ifa_addr),
                               family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
        const IpAddress ip = IpAddress::of_local_socket(address);
        const bool is_bridge = name.starts_with("docker") || name.starts_with("virbr");
        const int doubt =
            (ip.is_loopback() ? 4 : 0) + (is_bridge ? 2 : 0) + (family == AF_INET ? 0 : 1);
        if (ip.is_link_local_v6() || doubt >= least_doubt) continue;
        least_doubt = doubt;
        best.assign(address.begin(), address.end());
    }
    if (best.empty())
        throw Error("no interface that is up and has an address starts with {:?}; see `ip address`",
                    prefix);
    return best;
}

}  // namespace

TcpLink::TcpLink(Fd socket) : socket_(std::move(socket)) {
    const int yes = 1;
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

TcpLink TcpLink::connect(ByteView address, Clock::time_point deadline) {
    const sockaddr_storage target = socket_address_in(address);
    Fd socket = open_socket(target);
    int error = 0;
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0)
        error = errno;
    if (error == EINPROGRESS) {
        error = ETIMEDOUT;
        socklen_t size = sizeof error;
        if (becomes_ready(socket, POLLOUT, deadline))
            ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error != 0) {
        throw Error(Fault::unreachable, "cannot connect to {}: {}",
                    IpAddress::of_local_socket(address).text(),
                    std::generic_category().message(error));
    }
    return TcpLink(std::move(socket));
}

bool TcpLink::move(void* data, std::size_t bytes, bool sends, Clock::time_point deadline) const {
    for (auto* next = static_cast<char*>(data); bytes != 0;) {
        if (!becomes_ready(socket_, sends ? POLLOUT : POLLIN, deadline)) return false;
        const ssize_t moved = sends ? ::send(socket_.get(), next, bytes, MSG_NOSIGNAL)
                                    : ::recv(socket_.get(), next, bytes, 0);
        if (moved < 0 && (errno == EAGAIN || errno == EINTR)) continue;
        if (moved <= 0) return false;
        next += moved;
        bytes -= static_cast<std::size_t>(moved);
    }
    return true;
}

void TcpLink::send(ByteView message, Clock::time_point deadline) const {
    std::uint64_t size = message.size();
    if (move(&size, sizeof size, true, deadline))
        move(const_cast<std::byte*>(message.data()), size, true, deadline);
}

std::optional<Blob> TcpLink::receive(std::size_t longest, Clock::time_point deadline) const {
    std::uint64_t size = 0;
    if (!move(&size, sizeof size, false, deadline) || size > longest) return std::nullopt;
    Blob message(size);
    if (!move(message.data(), size, false, deadline)) return std::nullopt;
    return message;
}

TcpListener::TcpListener(const std::string& prefix) : address_(address_on_interface(prefix)) {
    sockaddr_storage address = socket_address_in(address_);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    auto size = static_cast<socklen_t>(address_.size());
    socket_ = open_socket(address);
    if (::bind(socket_.get(), generic, size) != 0 || ::listen(socket_.get(), SOMAXCONN) != 0 ||
        ::getsockname(socket_.get(), generic, &size) != 0) {
        throw_errno("listen on {}", IpAddress::of_local_socket(address_).text());
    }
    std::memcpy(address_.data(), &address, address_.size());
}

std::optional<TcpLink> TcpListener::accept(Clock::time_point deadline) const {
    while (becomes_ready(socket_, POLLIN, deadline)) {
        const int caller = ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller >= 0 || errno == EMFILE || errno == ENFILE)
            return TcpLink(Fd::adopt(caller, "accept a connection"));
    }
    return std::nullopt;
}

}  // namespace farside::os
