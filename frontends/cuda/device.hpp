#pragma once

#include <memory>

#include "cuda/proxy.hpp"
#include "cuda/teams.hpp"

namespace farside::nvshmem {

// What exists once this PE has a GPU, and the host's operations on it. Threads may share those.
class Device {
  public:
    // Collective.
    Device(job::Job& job, const std::vector<int>& neighbours, std::unique_ptr<Heap> heap);

    Heap& heap() { return *heap_; }
    Teams& teams() { return teams_; }
    void inform_modules(bool only_new) const;

    // The local buffer may be any memory.
    void put(const Place& to, const void* from, std::size_t bytes, job::Blocking blocking);
    void get(void* to, const Place& from, std::size_t bytes, job::Blocking blocking);
    void fence();
    // It covers what kernels have posted too.
    void quiet();

    // Waits for our kernels. Afterwards this PE only serves the others.
    void leave();
    // For an exit that waits for nothing.
    void stop_proxy() { proxy_.stop(); }

  private:
    void copy(void* to, const void* from, std::size_t bytes, job::Blocking blocking) const;

    job::Job& job_;
    std::unique_ptr<Heap> heap_;
    Teams teams_;
    os::cuda::CopyQueue copies_;
    std::unique_ptr<Courier> courier_;  // null if kernels do everything themselves
    Proxy proxy_;
};

}  // namespace farside::nvshmem
