#pragma once

#include <farside/nvshmem/host.h>

#include <map>
#include <memory>

#include "nvshmem/direct/direct_path.hpp"
#include "nvshmem/proxy/mover.hpp"
#include "nvshmem/proxy/proxy.hpp"
#include "nvshmem/teams.hpp"

namespace farside::nvshmem {

// What exists once this PE has a GPU, and the host's operations on it. Threads may share those.
class Device {
  public:
    // Collective.
    Device(job::Job& job, const std::vector<int>& neighbours, std::unique_ptr<Heap> heap,
           const Settings& settings);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device() { heap_->staging().use(nullptr); }

    Heap& heap() { return *heap_; }
    Teams& teams() { return teams_; }
    void inform_modules(bool only_new) const;

    // As the heap's, and for the network too. A removal is collective, and comes after a barrier.
    const Chunk& add_chunk(Chunk::Use use, std::size_t bytes, void* buffer = nullptr);
    void remove_chunk(const Chunk& chunk);

    // For local buffers outside the heap. Both throw for bad input. Null is for all.
    void register_buffer(os::Bytes range);
    void unregister_buffer(const void* start);

    // The local buffer may be any memory.
    void put(const Place& to, const void* from, std::size_t bytes, job::Blocking blocking);
    void get(void* to, const Place& from, std::size_t bytes, job::Blocking blocking);
    void put(const Place& to, const void* from, const kernel::Strided& shape);
    void get(void* to, const Place& from, const kernel::Strided& shape);
    // It waits for the old value, unless `old` is null.
    void apply(const Atomic& atomic, const Place& word, void* old);
    void fence();
    // It covers what kernels have posted too.
    void quiet();

    // Waits for our kernels. Afterwards this PE only serves the others.
    void leave();
    // After that: what our kernels have sent, by each path through the network.
    void print_statistics() const;
    // For an exit that waits for nothing.
    void stop_proxy() { proxy_.stop(); }

  private:
    struct Buffer {
        std::size_t bytes;
        gpu::Memory pin;
        std::shared_ptr<const LocalRegion> region;
    };

    void copy(void* to, const void* from, std::size_t bytes, job::Blocking blocking) const;
    void copy(void* to, const void* from, const kernel::Strided& shape) const;
    void finish_copies() const;
    bool is_on_another_gpu(const void* address) const;

    job::Job& job_;
    std::unique_ptr<Heap> heap_;
    Teams teams_;
    gpu::CopyQueue copies_;
    Mover mover_;
    std::mutex mover_mutex_;                     // unless staging has the mover
    std::unique_ptr<RemoteHeaps> remote_heaps_;  // null if kernels do everything themselves
    std::unique_ptr<DirectPath> direct_;         // null unless they drive NICs
    std::mutex buffers_mutex_;
    std::map<const std::byte*, Buffer> buffers_;
    StallWatch stalls_;
    Proxy proxy_;
};

}  // namespace farside::nvshmem
