#include "os/net/message_socket.hpp"

#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside::os {
namespace {

struct Parcel {
    iovec body;
    msghdr header{};
    alignas(
        cmsghdr) std::array<char, CMSG_SPACE(max_descriptors_per_message * sizeof(int))> control{};

    Parcel(const std::byte* data, std::size_t size) : body{const_cast<std::byte*>(data), size} {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }
};

Fd make_socket() {
    return Fd::adopt(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                     "create a socket");
}

// In the abstract namespace, which needs no file. Returns the address's length.
socklen_t set_name(sockaddr_un& address, ByteView name) {
    if (name.empty() || name.size() >= sizeof address.sun_path) {
        throw Error(Fault::malformed, "a local socket's name cannot have {} bytes", name.size());
    }
    std::memcpy(&address.sun_path[1], name.data(), name.size());
    return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
}

Sent send(int socket, ByteView message, std::span<const int> descriptors, int flags) {
    if (descriptors.size() > max_descriptors_per_message) {
        throw Error("{} descriptors do not fit in one message", descriptors.size());
    }
    Parcel parcel(message.data(), message.size());
    if (descriptors.empty()) {
        parcel.header.msg_controllen = 0;
    } else {
        cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
        std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
        parcel.header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    }
    if (TEMP_FAILURE_RETRY(::sendmsg(socket, &parcel.header, MSG_NOSIGNAL | flags)) >= 0) {
        return Sent::yes;
    }
    if (errno == EPIPE || errno == ECONNRESET) return Sent::never;
    // A shortage passes, and an error here would say that the peer has gone.
    if (errno != EAGAIN && errno != ETOOMANYREFS && errno != ENOBUFS && errno != ENOMEM)
        throw_errno("send a message");
    return Sent::not_yet;
}

std::optional<Received> receive(int socket, std::span<std::byte> buffer, int flags) {
    Parcel parcel(buffer.data(), buffer.size());
    const ssize_t size =
        TEMP_FAILURE_RETRY(::recvmsg(socket, &parcel.header, MSG_CMSG_CLOEXEC | MSG_TRUNC | flags));
    if (size < 0 && errno == EAGAIN) return std::nullopt;
    if (size < 0 && errno != ECONNRESET) throw_errno("receive a message");
    if (size <= 0) return Received{};

    Received received{static_cast<std::size_t>(size), {}};
    const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
            received.descriptors.push_back(Fd::adopt(fd, "receive a descriptor"));
        }
    }
    if ((parcel.header.msg_flags & MSG_CTRUNC) != 0) {
        throw Error(Fault::no_resources,
                    "cannot receive descriptors: too many files are open; raise `ulimit -n`");
    }
    return received;
}

}  // namespace

std::pair<Fd, Fd> make_message_socket_pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw_errno("create a socket");
    }
    return {Fd::adopt(ends[0], "create a socket"), Fd::adopt(ends[1], "create a socket")};
}

Listener Listener::open() {
    Listener listener{make_socket(), {}};
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::string name = fmt::format("farside-{:016x}", random_number());
    const ByteView bytes = std::as_bytes(std::span(name));
    listener.name.assign(bytes.begin(), bytes.end());
    if (::bind(listener.socket.get(), reinterpret_cast<sockaddr*>(&address),
               set_name(address, listener.name)) != 0 ||
        ::listen(listener.socket.get(), SOMAXCONN) != 0) {
        throw_errno("listen on a local socket");
    }
    return listener;
}

Fd Listener::accept() const {
    const int connection = ::accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)) return {};
    return Fd::adopt(connection, "accept a local connection");
}

Fd connect_to(ByteView name) {
    Fd socket = make_socket();
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), set_name(address, name)) !=
        0) {
        if (errno == EAGAIN) return {};
        throw Error(Fault::unreachable, "nobody listens there ({})",
                    std::generic_category().message(errno));
    }
    ::fcntl(socket.get(), F_SETFL, 0);
    return socket;
}

ucred credentials_of_peer(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        throw_errno("identify a local peer");
    }
    return peer;
}

Sent try_send_message(int socket, ByteView message, std::span<const int> descriptors) {
    return send(socket, message, descriptors, MSG_DONTWAIT);
}

bool send_message(int socket, ByteView message, std::span<const int> descriptors) {
    // The kernel limits one user's descriptors in flight. Those of a large job drain quickly.
    for (int retries = 5000; retries > 0; --retries) {
        const Sent sent = send(socket, message, descriptors, 0);
        if (sent != Sent::not_yet) return sent == Sent::yes;
        ::usleep(1000);
    }
    throw_errno("send a message");
}

std::optional<Received> try_receive_message(int socket, std::span<std::byte> buffer) {
    return receive(socket, buffer, MSG_DONTWAIT);
}

std::optional<std::vector<Fd>> receive_message(int socket, std::span<std::byte> message) {
    std::optional<Received> received = receive(socket, message, 0);
    if (!received || received->bytes != message.size()) return std::nullopt;
    return std::move(received->descriptors);
}

}  // namespace farside::os
