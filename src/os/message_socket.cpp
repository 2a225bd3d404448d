#include "os/message_socket.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.hpp"

namespace farside::os {
namespace {

struct Envelope {
    iovec body;
    msghdr header{};
    alignas(
        cmsghdr) std::array<char, CMSG_SPACE(max_descriptors_per_message * sizeof(int))> control{};

    Envelope(const std::byte* data, std::size_t size) : body{const_cast<std::byte*>(data), size} {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }
};

}  // namespace

std::pair<Fd, Fd> make_message_socket_pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw_errno("create a socket");
    }
    return {Fd::adopt(ends[0], "create a socket"), Fd::adopt(ends[1], "create a socket")};
}

bool send_message(int socket, std::span<const std::byte> message,
                  std::span<const int> descriptors) {
    if (descriptors.size() > max_descriptors_per_message) {
        throw Error("{} descriptors do not fit in one message", descriptors.size());
    }
    Envelope envelope(message.data(), message.size());
    if (descriptors.empty()) {
        envelope.header.msg_controllen = 0;
    } else {
        cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
        std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
        envelope.header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    }
    // The kernel limits one user's descriptors in flight. Those of a large job drain quickly.
    int retries = 5000;
    while (::sendmsg(socket, &envelope.header, MSG_NOSIGNAL) < 0) {
        if (errno == EPIPE || errno == ECONNRESET) return false;
        if (errno == ETOOMANYREFS && --retries > 0) {
            ::usleep(1000);
        } else if (errno != EINTR) {
            throw_errno("send a message");
        }
    }
    return true;
}

std::optional<std::vector<Fd>> receive_message(int socket, std::span<std::byte> message) {
    Envelope envelope(message.data(), message.size());
    const ssize_t size =
        TEMP_FAILURE_RETRY(::recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC | MSG_TRUNC));
    if (size < 0 && errno != ECONNRESET) throw_errno("receive a message");
    if (size <= 0) return std::nullopt;

    std::vector<Fd> descriptors;
    const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
            descriptors.push_back(Fd::adopt(fd, "receive a descriptor"));
        }
    }
    if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
        throw Error("cannot receive descriptors: too many files are open; raise `ulimit -n`");
    }
    if (static_cast<std::size_t>(size) != message.size()) return std::nullopt;
    return descriptors;
}

}  // namespace farside::os
