#include "os/net/tcp.hpp"

#include <fmt/format.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "os/net/interfaces.hpp"
#include "os/net/socket_address.hpp"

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

IpAddress address_on_interface(const std::string& prefix) {
    IpAddress best;
    int least_doubt = INT32_MAX;
    for (const auto& [name, index, addresses] : list_interfaces()) {
        const IpAddress& ip = addresses[0];
        const int doubt = (ip.is_loopback() ? 4 : 0) + (is_private_bridge(name) ? 2 : 0) +
                          (ip.bytes.size() == sizeof(in_addr) ? 0 : 1);
        if (!name.starts_with(prefix) || ip.is_link_local_v6() || doubt >= least_doubt) continue;
        least_doubt = doubt;
        best = ip;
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
    Fd socket = open_tcp_socket(IpAddress::of(address));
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
        throw Error(Fault::unreachable, "cannot connect to {}: {}", IpAddress::of(address).text(),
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

TcpListener::TcpListener(const std::string& prefix, const std::optional<PortRange>& ports) {
    SocketAddress address{address_on_interface(prefix), 0};
    socket_ = listen_on(address, ports);
    const SocketAddress::Native native = address.native();
    append(address_, &native, native.size);
}

void keep_alive(int socket) {
    for (const auto [level, option, value] : {std::array{int{IPPROTO_TCP}, TCP_KEEPIDLE, 10},
                                              {IPPROTO_TCP, TCP_KEEPINTVL, 3},
                                              {IPPROTO_TCP, TCP_KEEPCNT, 5},
                                              {SOL_SOCKET, SO_KEEPALIVE, 1}})
        ::setsockopt(socket, level, option, &value, sizeof value);
}

void keep_callers_alive(ByteView address) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
        const auto socket =
            static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
        SocketAddress::Native own{{}, sizeof own.v6};
        if (::getsockname(socket, &own.any, &own.size) == 0 &&
            std::ranges::equal(address, std::as_bytes(std::span(&own, 1))
                                            .first(std::min<std::size_t>(own.size, sizeof own.v6))))
            keep_alive(socket);
    }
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
