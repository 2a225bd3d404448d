#pragma once

#include <deque>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "transport/rails.hpp"

namespace farside::nccl {

// What NCCL takes for one NIC: the rails near one GPU, or several such groups that it has fused.
struct Device {
    std::string name;
    std::vector<std::filesystem::path> pci_paths;  // of its rails; each is empty if that is virtual
    RailSet rails;
    std::vector<int> members;  // physical devices
    std::uint64_t guid = 0;    // of its first rail, and different on every host
    int pointers = 0;
    int megabits_per_second = 0;
    float latency_us = 0;
};

// Any thread may use it.
class Devices {
  public:
    explicit Devices(RailList rails);

    int count() const;
    int count_physical() const { return physical_; }
    // Throws if there is none.
    const Device& at(int index) const;
    // Returns the new device's index.
    int fuse(std::span<const int> members);
    // NCCL takes all that it finds at its start for physical. It may also have kept the others'
    // numbers, so those stay valid until they are given out again.
    void unlist_fused();

  private:
    Device describe(const RailSet& rails, std::vector<int> members) const;

    RailList rails_;
    mutable std::mutex mutex_;
    std::deque<Device> devices_;  // NCCL keeps pointers to their names
    int physical_ = 0;
    int listed_ = 0;
};

// CUDA's number for the GPU that has this address. Throws if none has.
int gpu_of(const void* address);

}  // namespace farside::nccl
