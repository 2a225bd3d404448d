#pragma once

#include <farside/nvshmem/host.h>
#include <farside/nvshmem/state.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "gpu/cuda.hpp"

namespace farside::nvshmem {

// The program's source files that have kernels. They come and go with their libraries.
class Modules {
  public:
    // It is never destroyed.
    static Modules& all();

    void add(int version, farside_nvshmem_upload upload);
    void remove(farside_nvshmem_upload upload);
    // For one that the program has loaded through the driver, by its copy of the state.
    void add(os::Bytes state);
    // Returns whether it was there.
    bool remove(const std::byte* state);

    // Throws if any was compiled for a later library.
    int oldest_version();
    // Whether one has been added since the last call of inform().
    bool any_is_new() const { return any_is_new_.load(std::memory_order_relaxed); }
    // Gives the state to all, or to those that are new. The GPU must be current.
    void inform(const kernel::State& state, bool only_new, const gpu::CopyQueue& copies);
    // It does what it can, since at exit CUDA's runtime may have gone.
    void withdraw_state();

  private:
    struct Module {
        int version;
        farside_nvshmem_upload upload;
        bool is_new;
        os::Bytes state;  // if it has no `upload`
    };

    std::mutex mutex_;
    std::vector<Module> modules_;
    std::atomic<bool> any_is_new_ = false;
};

}  // namespace farside::nvshmem
