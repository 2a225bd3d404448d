#pragma once

#include <farside/nvshmem/state.h>

#include <vector>

#include "job/job.hpp"
#include "memory/range_allocator.hpp"
#include "memory/staging.hpp"

namespace farside::nvshmem {

// An object on one PE, already checked.
struct Place {
    std::byte* mapped = nullptr;  // null if the network must reach it
    int pe = 0;
    std::size_t offset = 0;
};

// The symmetric heap: one allocation on this PE's GPU, with the library's part at its end, and the
// neighbours' that are mapped there.
class Heap {
  public:
    // Collective.
    Heap(job::Job& job, const std::vector<int>& neighbours, int gpu, const Settings& settings);

    Staging& staging() const { return staging_; }
    const os::cuda::Gpu& gpu() const { return staging_.gpu(); }
    // All that peers reach.
    os::Bytes whole() const { return {memory_.get(), size_ + sizeof(kernel::Reserved)}; }
    // Only its members' addresses are of use here.
    kernel::Reserved& reserved() const {
        return *reinterpret_cast<kernel::Reserved*>(memory_.get() + size_);
    }
    // But for the ring.
    kernel::State state() const;

    // These are the same on every PE.
    bool maps_neighbours() const { return maps_neighbours_; }
    bool native_atomics() const { return native_atomics_; }

    // Null if there is no room. The same calls give the same offsets.
    void* allocate(std::size_t bytes, std::size_t alignment);
    void free(void* block);
    std::string explain_failure(std::size_t bytes) const;
    void zero(os::Bytes range) const;

    bool contains(const void* address, std::size_t bytes) const;
    // Throws unless it is the program's. An empty range is valid anywhere.
    Place locate(const void* address, std::size_t bytes, int pe) const;
    // Unchecked.
    Place place_of(const void* address, int pe) const;
    [[noreturn]] void refuse_pe(int pe) const;
    [[noreturn]] void refuse_range(const void* address, std::size_t bytes) const;

    // All neighbours must have done this before a heap is destroyed.
    void unmap_neighbours() { views_.clear(); }

  private:
    void map_neighbours(job::Job& job, const std::vector<int>& neighbours, bool allowed);
    std::size_t offset_of(const void* address) const;

    Staging& staging_;
    int pe_;
    std::size_t size_;  // of the program's part
    os::cuda::Memory memory_;
    RangeAllocator ranges_;
    std::vector<os::cuda::Memory> views_;
    std::vector<std::byte*> heaps_;  // by PE
    os::cuda::Memory tables_;        // for kernels: `heaps_`, then the neighbours
    bool maps_neighbours_ = false;
    bool native_atomics_ = false;
};

}  // namespace farside::nvshmem
