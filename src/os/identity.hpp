#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace farside::os {

// Unguessable, and never 0.
std::uint64_t random_number();

std::string host_name();

// Processes with equal ids can share memory and use each other's local sockets. So each network
// namespace of a machine is a host of its own.
struct HostId {
    std::uint64_t machine = 0;
    std::uint64_t network = 0;

    static HostId of_this_thread();

    auto operator<=>(const HostId&) const = default;
    static void fields(auto& self, auto& codec) { codec(self.machine, self.network); }
};

}  // namespace farside::os
