#include "transport/tcp/kernel_sockets.hpp"

#include <linux/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/net/tcp.hpp"

namespace farside::tcp {
namespace {

bool set_option(const os::Fd& socket, int level, int option, int value) {
    return ::setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

// A connection within one host meets no congestion, so the pacing of a system's default, such as
// BBR, would only slow it. Linux lets anyone choose Reno.
void stop_pacing_if_within_host(const os::Fd& socket, const os::IpAddress& peer) {
    os::SocketAddress::Native own{{}, sizeof own.v6};
    if (::getsockname(socket.get(), &own.any, &own.size) != 0) return;
    if (!peer.is_loopback() && os::IpAddress::of(&own.any).bytes != peer.bytes) return;
    constexpr std::string_view unpaced = "reno";
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
}

std::ptrdiff_t count_or_error(ssize_t result) { return result >= 0 ? result : -errno; }

// Returns what call(message) does, for a message of those pieces.
template <typename Range, typename Call>
std::ptrdiff_t with_message(std::span<const Range> pieces, Call call) {
    std::array<iovec, Socket::most_pieces> list;  // NOLINT(*-member-init)
    std::ranges::transform(pieces, list.begin(), [](ByteView piece) {
        return iovec{const_cast<std::byte*>(piece.data()), piece.size()};
    });
    msghdr message{};
    message.msg_iov = list.data();
    message.msg_iovlen = pieces.size();
    return count_or_error(call(message));
}

class KernelSocket final : public Socket {
  public:
    KernelSocket(os::Fd socket, const os::IpAddress& peer, int epoll)
        : socket_(std::move(socket)), epoll_(epoll) {
        stop_pacing_if_within_host(socket_, peer);
        set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
        os::keep_alive(socket_.get());
    }
    KernelSocket(const KernelSocket&) = delete;
    KernelSocket& operator=(const KernelSocket&) = delete;
    // Closing is not enough while a forked child has a copy.
    ~KernelSocket() override {
        ::epoll_ctl(epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
        const sockaddr nowhere{AF_UNSPEC, {}};  // connecting there resets the connection
        if (abandoned_ && ::connect(socket_.get(), &nowhere, sizeof nowhere) == 0) return;
        ::shutdown(socket_.get(), SHUT_WR);
    }

    std::ptrdiff_t read(std::span<const os::Bytes> pieces) override {
        if (pieces.size() == 1)
            return count_or_error(::recv(socket_.get(), pieces[0].data(), pieces[0].size(), 0));
        return with_message(pieces,
                            [&](msghdr& list) { return ::recvmsg(socket_.get(), &list, 0); });
    }

    std::ptrdiff_t write(std::span<const ByteView> pieces) override {
        std::size_t total = 0;
        for (const ByteView piece : pieces) total += piece.size();
        if (total > longest_joined) {
            return with_message(pieces, [&](msghdr& list) {
                return ::sendmsg(socket_.get(), &list, MSG_NOSIGNAL);
            });
        }
        std::array<std::byte, longest_joined> joined;  // NOLINT(*-member-init)
        std::byte* end = joined.data();
        for (const ByteView piece : pieces) end = std::copy_n(piece.data(), piece.size(), end);
        return count_or_error(::send(socket_.get(), joined.data(), total, MSG_NOSIGNAL));
    }

    void watch(void* owner, bool for_room) override {
        if (owner_ == owner && for_room_ == for_room) return;
        epoll_event event{for_room ? EPOLLIN | EPOLLOUT : std::uint32_t{EPOLLIN}, {.ptr = owner}};
        if (::epoll_ctl(epoll_, owner_ == nullptr ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, socket_.get(),
                        &event) != 0)
            throw_errno("watch a socket");
        owner_ = owner;
        for_room_ = for_room;
    }

    void finish_writing() override { ::shutdown(socket_.get(), SHUT_WR); }
    void abandon() override { abandoned_ = true; }

    Backlog backlog() const override {
        constexpr int closed = 7;  // the kernel's header does not name the states
        tcp_info info{};
        socklen_t size = sizeof info;
        if (::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
            info.tcpi_state == closed)
            return {};
        const bool unsent = info.tcpi_notsent_bytes != 0;
        // The kernel probes when it has no route, or when the peer has no room. That one answers.
        return {unsent, unsent || info.tcpi_unacked != 0,
                info.tcpi_retransmits != 0 || info.tcpi_probes > 1};
    }

  private:
    // Up to this, a copy costs less than the kernel takes to read a list of pieces.
    static constexpr std::size_t longest_joined = 8 * KiB;

    const os::Fd socket_;
    const int epoll_;
    void* owner_ = nullptr;
    bool for_room_ = false;
    bool abandoned_ = false;
};

[[noreturn]] void refuse_to_connect() {
    const int cause = errno;
    const bool lacks_port = cause == EADDRINUSE || cause == EADDRNOTAVAIL;
    throw Error(Fault::unreachable, "{}{}", std::generic_category().message(cause),
                lacks_port ? " (if ports have run out, widen net.ipv4.ip_local_port_range)" : "");
}

}  // namespace

KernelSockets::KernelSockets(os::Interface nic)
    : nic_(std::move(nic)),
      epoll_(os::Fd::adopt(::epoll_create1(EPOLL_CLOEXEC), "create an epoll set")) {}

void KernelSockets::listen(os::SocketAddress& address, const std::optional<PortRange>& ports,
                           bool shares_subnet) {
    add_listener(os::listen_on(address, ports, nic_.index));
    if (!shares_subnet) return;
    // A second listener takes the calls that arrive on this NIC, and answers by it. The port is
    // shared only now, so that other processes still find it taken.
    os::Fd bound = os::open_tcp_socket(address.ip);
    const os::SocketAddress::Native native = address.native(nic_.index);
    if (set_option(listeners_.back(), SOL_SOCKET, SO_REUSEPORT, 1) &&
        set_option(bound, SOL_SOCKET, SO_REUSEPORT, 1) &&
        set_option(bound, SOL_SOCKET, SO_REUSEADDR, ports ? 1 : 0) && try_bind_to_nic(bound) &&
        ::bind(bound.get(), &native.any, native.size) == 0 && ::listen(bound.get(), SOMAXCONN) == 0)
        add_listener(std::move(bound));
}

void KernelSockets::add_listener(os::Fd listener) {
    // Until its first bytes come, a connection stays in the kernel for this many seconds.
    set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 3);
    epoll_event event{EPOLLIN, {.ptr = nullptr}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener.get(), &event) != 0)
        throw_errno("watch a socket");
    listeners_.push_back(std::move(listener));
}

// Before Linux 5.7 this needs a privilege. The routing table then decides.
bool KernelSockets::try_bind_to_nic(const os::Fd& socket) const {
    return set_option(socket, SOL_SOCKET, SO_BINDTOIFINDEX, static_cast<int>(nic_.index));
}

os::Prospect KernelSockets::prospect_of(const os::IpAddress& destination) const {
    return os::prospect_of(nic_.addresses, destination, os::source_for(destination));
}

std::unique_ptr<Socket> KernelSockets::connect(const os::SocketAddress& address) {
    os::Fd socket = os::open_tcp_socket(address.ip);
    leave_by_nic(socket, address.ip);
    const os::SocketAddress::Native native = address.native(nic_.index);
    if (::connect(socket.get(), &native.any, native.size) != 0 && errno != EINPROGRESS)
        refuse_to_connect();
    return std::make_unique<KernelSocket>(std::move(socket), address.ip, epoll_.get());
}

// A socket that is bound to a NIC also takes packets from no other. So it is left alone if the
// kernel would choose one of this NIC's addresses anyway.
void KernelSockets::leave_by_nic(const os::Fd& socket, const os::IpAddress& destination) const {
    const std::optional<Blob> source = os::source_for(destination);
    if (source && std::ranges::count(nic_.addresses, *source, &os::IpAddress::bytes) != 0) return;
    try_bind_to_nic(socket);
    const auto fitness = [&](const os::IpAddress& own) {
        return std::tuple(own.bytes.size() == destination.bytes.size(),
                          own.is_link_local_v6() == destination.is_link_local_v6(),
                          own.shares_subnet_with(destination));
    };
    const os::IpAddress& own = *std::ranges::max_element(nic_.addresses, {}, fitness);
    if (own.bytes.size() != destination.bytes.size())
        throw Error(Fault::unreachable, "{} has no address of that family", nic_.name);
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    const os::SocketAddress::Native native = os::SocketAddress{own, 0}.native(nic_.index);
    if (::bind(socket.get(), &native.any, native.size) != 0) refuse_to_connect();
}

std::unique_ptr<Socket> KernelSockets::accept() {
    for (const os::Fd& listener : listeners_) {
        os::SocketAddress::Native from{{}, sizeof from.v6};
        const int caller =
            ::accept4(listener.get(), &from.any, &from.size, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller >= 0 || errno == EMFILE || errno == ENFILE || errno == ENOBUFS ||
            errno == ENOMEM)
            return std::make_unique<KernelSocket>(os::Fd::adopt(caller, "accept a connection"),
                                                  os::IpAddress::of(&from.any), epoll_.get());
    }
    return nullptr;
}

void KernelSockets::watch_listeners(bool watched) {
    epoll_event event{watched ? EPOLLIN : 0U, {.ptr = nullptr}};
    for (const os::Fd& listener : listeners_)
        ::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, listener.get(), &event);
}

std::span<const Sockets::Ready> KernelSockets::ready() {
    std::array<epoll_event, most_ready> events;  // NOLINT(*-member-init): the kernel fills them
    const auto count = static_cast<std::size_t>(
        std::max(::epoll_wait(epoll_.get(), events.data(), most_ready, 0), 0));
    for (std::size_t i = 0; i < count; ++i)
        ready_[i] = {events[i].data.ptr, events[i].events != EPOLLOUT};
    return {ready_.data(), count};
}

}  // namespace farside::tcp
