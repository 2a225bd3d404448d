#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "os/net/ip.hpp"

namespace farside::os {

struct Interface {
    std::string name;
    unsigned index = 0;
    std::vector<IpAddress> addresses;  // IPv4 first, and link-local ones last
};

// Those that are up and have an address. A label such as eth0:1 counts as one, with its NIC's
// index.
std::vector<Interface> list_interfaces();

// That address with the prefix that this host has for it, if it has it.
IpAddress with_local_prefix(const IpAddress& ip);

// Whether that name is one that containers and virtual machines give their networks.
bool is_private_bridge(std::string_view interface);

// 0 if the kernel does not say.
long megabits_per_second_of(const std::string& interface);
long megabits_per_second_of_rdma_device(const std::string& device);
// Where sysfs lists those.
std::string rdma_devices_folder();
// One whose link is up, or empty.
std::string find_active_rdma_device();

// How likely it is that an interface reaches an address, best first. Only trying tells.
enum class Prospect : std::uint8_t { same_subnet, routed, doubtful };
// `own` are the interface's addresses, and `source` is source_for(destination).
Prospect prospect_of(std::span<const IpAddress> own, const IpAddress& destination,
                     const std::optional<Blob>& source);

}  // namespace farside::os
