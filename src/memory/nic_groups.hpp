#pragma once

#include <vector>

#include "os/device_map.hpp"
#include "transport/rails.hpp"

namespace farside {

// The rail's device under /sys, or "" if it has none.
std::string pci_path_of(const RailInfo& rail);

// NICs that are nearest to the same GPUs are shared out among them. Virtual interfaces count only
// where there is nothing else, and loopback only where there are not even those.
std::vector<RailSet> group_by_gpu(RailList rails, const os::DeviceMap& map);

// A set for each of an engine's workers: at most 4 NICs, which are near one GPU or NUMA node. The
// first also has every rail that is no NIC.
std::vector<RailSet> group_for_workers(RailList rails);

}  // namespace farside
