#pragma once

#include <filesystem>
#include <string>
#include <vector>

// NCCL rates a device by the PCI link of its first NIC, so it would use only that share of a device
// of several. A topology file can give that link their combined width.
namespace farside::nccl {

// For each device, its NICs' folders under /sys/devices. Empty if no device has several.
std::string describe_topology(const std::vector<std::vector<std::filesystem::path>>& devices);

// Has NCCL read that, unless it is empty or NCCL has been given a file already.
void offer_topology(const std::string& text);

}  // namespace farside::nccl
