#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/codec.hpp"
#include "base/settings.hpp"
#include "os/fd.hpp"

namespace farside::os {

// Has the kernel send a packet after 10 idle seconds, so that firewalls remember the connection,
// and end it after 15 more without an answer. A listener's connections inherit that.
void keep_alive(int socket);
// The same for a listener of another library's, if this process has one at that socket address.
void keep_callers_alive(ByteView address);

// A connection that carries whole messages, for start-up.
class TcpLink {
  public:
    explicit TcpLink(Fd socket);
    // Throws if nobody takes the call by then.
    static TcpLink connect(ByteView address, Clock::time_point deadline);

    // A failed send shows in the next receive, which gives nothing if the other end has gone or is
    // too slow.
    void send(ByteView message, Clock::time_point deadline) const;
    std::optional<Blob> receive(std::size_t longest, Clock::time_point deadline) const;

  private:
    bool move(void* data, std::size_t bytes, bool sends, Clock::time_point deadline) const;

    Fd socket_;
};

class TcpListener {
  public:
    // On the first interface whose name starts so. With an empty prefix, on the first that is
    // likely to lead to other hosts, or else on loopback.
    TcpListener(const std::string& prefix, const std::optional<PortRange>& ports);

    const Blob& address() const { return address_; }
    std::optional<TcpLink> accept(Clock::time_point deadline) const;

  private:
    Fd socket_;
    Blob address_;
};

}  // namespace farside::os
