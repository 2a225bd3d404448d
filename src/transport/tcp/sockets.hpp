// What the TCP rail needs of the kernel. The simulator and the fuzzer put their own in its place.
#pragma once

#include <memory>
#include <span>

#include "base/clock.hpp"
#include "os/memory/mapping.hpp"
#include "os/net/interfaces.hpp"
#include "os/net/socket_address.hpp"

namespace farside::tcp {

// One end of a connection. Nothing blocks, and destroying it closes it.
class Socket {
  public:
    // Of what has been written.
    struct Backlog {
        bool unsent = false;
        bool unacknowledged = false;
        bool stalled = false;  // the kernel has had to send again, and is still unanswered
    };

    Socket() = default;
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    virtual ~Socket() = default;

    // These return a count of bytes, or a negated errno. A read of 0 is the end.
    virtual std::ptrdiff_t read(std::span<const os::Bytes> pieces) = 0;
    // It takes nothing while it is still connecting.
    virtual std::ptrdiff_t write(std::span<const ByteView> pieces) = 0;
    static constexpr std::size_t most_pieces = 264;

    // From now on, Sockets::ready() gives `owner` if it can be read, or also if it has room.
    virtual void watch(void* owner, bool for_room) = 0;
    // The other end reads what has been written, and then the end.
    virtual void finish_writing() = 0;
    // Closing will discard what has not arrived, so that it cannot come late.
    virtual void abandon() = 0;
    virtual Backlog backlog() const = 0;
};

// The sockets of one endpoint, on one NIC. It outlasts them.
class Sockets {
  public:
    Sockets() = default;
    Sockets(const Sockets&) = delete;
    Sockets& operator=(const Sockets&) = delete;
    virtual ~Sockets() = default;

    virtual os::Prospect prospect_of(const os::IpAddress& destination) const = 0;
    // Throws if that fails at once.
    virtual std::unique_ptr<Socket> connect(const os::SocketAddress& address) = 0;
    // Null if nobody is calling. Throws for lack of a descriptor.
    virtual std::unique_ptr<Socket> accept() = 0;
    // Whether ready() tells of callers, as it does at first.
    virtual void watch_listeners(bool watched) = 0;

    struct Ready {
        void* owner;   // null for a listener
        bool to_read;  // if not, it only has room
    };
    // It lasts until the next call.
    virtual std::span<const Ready> ready() = 0;
    // It is readable while ready() has any. It is -1 if only ready() can tell.
    virtual int descriptor() const = 0;
    virtual Clock::time_point now() const = 0;
};

}  // namespace farside::tcp
