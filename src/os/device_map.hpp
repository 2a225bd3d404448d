#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/memory/mapping.hpp"

struct hwloc_topology;
struct hwloc_obj;

namespace farside::os {

// What lies between some memory and a NIC. Nearest first.
enum class Proximity : std::uint8_t { same_switch, same_host_bridge, same_node, other_node };

// Where this machine's memory and PCI devices are.
class DeviceMap {
  public:
    // Null where it is not known.
    using Place = const hwloc_obj*;

    DeviceMap();

    // By its PCI address, such as "0000:10:1b.0", or else by the kernel's name for it.
    Place of_device(const std::string& pci_address, const std::string& name) const;
    // Pages that do not exist yet are taken to be where the calling thread runs.
    Place of_memory(Bytes range) const;

    struct Gpus {
        Place under = nullptr;  // the lowest place that is above both them and the NIC
        std::size_t count = 0;
    };
    Gpus nearest_to(Place nic) const;

    // An unknown place is on the same node as everything.
    Proximity between(Place memory, Place nic) const;

  private:
    std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace farside::os
