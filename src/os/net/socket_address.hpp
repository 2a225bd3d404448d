#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>

#include "base/settings.hpp"
#include "os/fd.hpp"
#include "os/net/ip.hpp"

namespace farside::os {

struct SocketAddress {
    IpAddress ip;
    std::uint16_t port = 0;

    // For system calls.
    struct Native {
        union {
            sockaddr_in6 v6;
            sockaddr_in v4;
            sockaddr any;
        };
        socklen_t size;
    };
    // A link-local address needs its interface's index.
    Native native(unsigned interface = 0) const;
    // From an address or a name. Throws if it is unknown.
    static std::vector<SocketAddress> look_up(const std::string& host, std::uint16_t port);

    std::string text() const;

    bool operator==(const SocketAddress&) const = default;
    static void fields(auto& self, auto& codec) { codec(self.ip, self.port); }
};

// It does not block.
Fd open_tcp_socket(const IpAddress& like);

// Listens on the lowest free port of that range, or on any if there is none, and sets the address's
// port to it. It tries that address's own port first.
Fd listen_on(SocketAddress& address, const std::optional<PortRange>& ports, unsigned interface = 0);
[[noreturn]] void refuse_for_lack_of_ports(const std::string& where,
                                           const std::optional<PortRange>& ports);

}  // namespace farside::os
