#pragma once

#include <filesystem>

namespace efa {

// Writes what sysfs says of the NICs, and in `topology.xml` what hwloc would find on a p5 instance:
// 2 sockets, 8 GPUs, and 4 NICs under each GPU's PCI switch. Only the first `nics` are present.
// Each socket gets half of the processors that we may use.
void describe_machine(const std::filesystem::path& folder, std::size_t nics, double link_gigabits);

}  // namespace efa
