#pragma once

#include <algorithm>

#include "nccl/plugin.hpp"

// What the tables of both plugins share.
namespace farside::nccl {

inline constexpr const char* plugin_name = "Farside";

template <typename Body>
abi::Result guarded(std::string_view routine, Body body) {
    try {
        body();
        return abi::Result::success;
    } catch (const std::exception&) {
        return report(routine);
    }
}

template <typename T>
T& object_at(void* pointer) {
    if (pointer == nullptr) throw Error("one of its handles is null");
    return *static_cast<T*>(pointer);
}

inline Devices& devices() { return Plugin::get().network.devices(); }

template <int version>
abi::Properties<version> properties_of(const Device& device) {
    abi::Properties<version> all{};
    all.name = device.name.c_str();
    all.pci_path = device.pci_paths[0].empty() ? nullptr : device.pci_paths[0].c_str();
    all.guid = device.guid;
    all.pointers = device.pointers;
    // NCCL would skip it on Hopper, but data and its signal may take different NICs.
    all.forces_flush = 1;
    all.megabits_per_second = device.megabits_per_second;
    all.latency_us = device.latency_us;
    all.most_connections = 65536;
    all.most_grouped = most_grouped;
    const std::size_t members = std::min(device.members.size(), all.members.devices.size());
    all.members.count = static_cast<int>(members);
    std::copy_n(device.members.begin(), members, all.members.devices.begin());
    all.largest_send = all.largest_collective = largest_send;
    all.most_in_multi_request = 1;
    all.rail = all.plane = -1;
    return all;
}

// A dma-buf's `fd` is negative if there is none.
inline RegionOptions options_for(void* data, int pointer, std::uint64_t offset = 0, int fd = -1) {
    RegionOptions options{.dma_buf = fd < 0 ? std::nullopt : std::optional(DmaBuf{fd, offset})};
    if (pointer == abi::cuda) {
        options.type = MemoryType::cuda;
        options.device = gpu_of(data);
    } else if (pointer != abi::host) {
        throw Error("{} is neither NCCL_PTR_HOST nor NCCL_PTR_CUDA", pointer);
    }
    return options;
}

}  // namespace farside::nccl
