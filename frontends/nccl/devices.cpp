#include "nccl/devices.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "gpu/cuda.hpp"
#include "memory/nic_groups.hpp"
#include "nccl/abi.hpp"
#include "os/identity.hpp"

namespace farside::nccl {

Devices::Devices(RailList rails) : rails_(rails) {
    for (const RailSet& group : group_by_gpu(rails, os::DeviceMap()))
        devices_.push_back(describe(group, {physical_++}));
    listed_ = physical_;
}

Device Devices::describe(const RailSet& rails, std::vector<int> members) const {
    Device device{"", {}, rails, std::move(members), 0, abi::host | abi::cuda | abi::dma_buf};
    for (std::size_t i = 0; i < rails_.size(); ++i) {
        if (!rails[i]) continue;
        const RailInfo& rail = rails_[i]->info();
        device.pci_paths.emplace_back(pci_path_of(rail));
        if (device.name.empty()) {
            device.guid =
                os::HostId::of_this_thread().machine ^ std::hash<std::string>()(rail.address.name);
        }
        // NCCL tells devices apart by name, and has some of its own for the same NICs.
        device.name += (device.name.empty() ? "farside-" : "+") + rail.address.name;
        device.megabits_per_second += static_cast<int>(8 * rail.megabytes_per_second);
        device.latency_us = std::max(device.latency_us, static_cast<float>(rail.latency_ns) / 1000);
        if (!rail.takes_dma_buf) device.pointers &= ~abi::dma_buf;
        if (!rail.takes_cuda || !gpu::has_driver()) device.pointers = abi::host;
    }
    return device;
}

int Devices::count() const {
    const std::scoped_lock lock(mutex_);
    return listed_;
}

const Device& Devices::at(int index) const {
    const std::scoped_lock lock(mutex_);
    if (index < 0 || std::cmp_greater_equal(index, devices_.size()))
        throw Error("there is no device {}; choose from 0 to {}", index, listed_ - 1);
    return devices_[static_cast<std::size_t>(index)];
}

int Devices::fuse(std::span<const int> members) {
    const std::scoped_lock lock(mutex_);
    RailSet rails;
    for (const int member : members) {
        if (member < 0 || member >= physical_)
            throw Error("there is no physical device {}; choose from 0 to {}", member,
                        physical_ - 1);
        rails |= devices_[static_cast<std::size_t>(member)].rails;
    }
    const auto index = static_cast<std::size_t>(listed_);
    devices_.resize(std::max(devices_.size(), index + 1));
    devices_[index] = describe(rails, {members.begin(), members.end()});
    return listed_++;
}

void Devices::unlist_fused() {
    const std::scoped_lock lock(mutex_);
    listed_ = physical_;
}

int gpu_of(const void* address) {
    if (const std::optional<int> gpu = gpu::gpu_of(address)) return *gpu;
    throw Error("CUDA knows of no memory at {}; register it as host memory", fmt::ptr(address));
}

}  // namespace farside::nccl
