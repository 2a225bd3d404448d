#include "os/net/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "os/fd.hpp"

namespace farside::os {

std::vector<Interface> list_interfaces() {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) throw_errno("list the network's interfaces");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, ::freeifaddrs);
    std::vector<Interface> all;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const IpAddress ip = IpAddress::of(entry->ifa_addr, entry->ifa_netmask);
        if (ip.empty() || (entry->ifa_flags & IFF_RUNNING) == 0) continue;
        const std::string name = entry->ifa_name;
        auto known = std::ranges::find(all, name, &Interface::name);
        if (known == all.end())
            known = all.insert(known, {name, ::if_nametoindex(name.c_str()), {}});
        const auto rank = [](const IpAddress& each) {
            return std::pair(each.bytes.size(), each.is_link_local_v6());
        };
        std::vector<IpAddress>& addresses = known->addresses;
        addresses.insert(std::ranges::upper_bound(addresses, rank(ip), {}, rank), ip);
    }
    return all;
}

IpAddress with_local_prefix(const IpAddress& ip) {
    for (const Interface& nic : list_interfaces()) {
        const auto own = std::ranges::find(nic.addresses, ip.bytes, &IpAddress::bytes);
        if (own != nic.addresses.end()) return *own;
    }
    return ip;
}

bool is_private_bridge(std::string_view interface) {
    return std::ranges::any_of(std::array{"docker", "virbr", "cni", "br-"},
                               [&](const char* start) { return interface.starts_with(start); });
}

long megabits_per_second_of(const std::string& interface) {
    const std::string speed = read_file("/sys/class/net/" + interface + "/speed").value_or("");
    return std::max(std::strtol(speed.c_str(), nullptr, 10), 0L);
}

std::string rdma_devices_folder() {
    const char* const sysfs = ::secure_getenv("SYSFS_PATH");  // as for libibverbs
    return std::string(sysfs == nullptr ? "/sys" : sysfs) + "/class/infiniband";
}

std::string find_active_rdma_device() {
    std::error_code none;
    for (const auto& device : std::filesystem::directory_iterator(rdma_devices_folder(), none)) {
        if (read_file(device.path() / "ports/1/state").value_or("").starts_with("4: ACTIVE"))
            return device.path().filename();
    }
    return "";
}

long megabits_per_second_of_rdma_device(const std::string& device) {
    const std::string rate =
        read_file(rdma_devices_folder() + "/" + device + "/ports/1/rate").value_or("");
    double gigabits = 0;
    std::from_chars(rate.data(), rate.data() + rate.size(), gigabits);
    return std::lround(gigabits * 1000);
}

Prospect prospect_of(std::span<const IpAddress> own, const IpAddress& destination,
                     const std::optional<Blob>& source) {
    // An address that this host has too, as every docker0 does, leads back here. And all links have
    // the same link-local subnet.
    if (source == destination.bytes || destination.is_loopback() || destination.is_link_local_v6())
        return Prospect::doubtful;
    const auto is_near = [&](const IpAddress& each) {
        return each.shares_subnet_with(destination);
    };
    if (std::ranges::any_of(own, is_near)) return Prospect::same_subnet;
    return source && std::ranges::count(own, *source, &IpAddress::bytes) != 0 ? Prospect::routed
                                                                              : Prospect::doubtful;
}

}  // namespace farside::os
