#pragma once

#include <map>
#include <memory>

#include "nvshmem/direct/queues.hpp"
#include "nvshmem/remote_heaps.hpp"

namespace farside::nvshmem {

// Tells kernels how their queues reach every PE's heap. include/farside/nvshmem/direct.h has their
// end. A PE's first NIC sends to the others' first, and so on.
class DirectPath {
  public:
    // Collective. Null on every PE unless all ask for it and have it, with a warning if any asks.
    static std::unique_ptr<DirectPath> try_open(job::Job& job, const Heap& heap,
                                                const RemoteHeaps& remote_heaps,
                                                const Settings& settings);

    // Collective, after RemoteHeaps::add. If that fails on any PE, the proxy serves the chunk.
    void add(const Chunk& chunk);
    void remove(const Chunk& chunk);

    kernel::Direct* on_gpu() const { return reinterpret_cast<kernel::Direct*>(state_.get()); }
    Queues& queues() { return *queues_; }
    // Waits for all that kernels have sent. The proxy must be following the queues.
    void drain() const;

  private:
    struct Registered {
        std::uint16_t number;
        std::vector<std::unique_ptr<RailMemory>> by_nic;
    };

    DirectPath(job::Job& job, const Heap& heap, const RemoteHeaps& remote_heaps)
        : job_(job), heap_(heap), remote_heaps_(remote_heaps), copies_(heap.gpu()) {}

    // Returns the first failure.
    std::string open(const Settings& settings);
    void choose_nics(const Settings& settings);
    void publish(std::span<const kernel::Route> routes);
    void number_pages(const Chunk& chunk, std::uint16_t number) const;
    template <typename T>
    void upload(const gpu::Memory& table, std::size_t index, std::span<const T> values) const;

    job::Job& job_;
    const Heap& heap_;
    const RemoteHeaps& remote_heaps_;
    gpu::CopyQueue copies_;
    std::vector<std::size_t> rails_;            // by NIC
    std::map<std::size_t, Registered> chunks_;  // by offset
    std::unique_ptr<Queues> queues_;
    // As in kernel::Direct.
    gpu::Memory chunk_by_page_;
    gpu::Memory keys_;
    gpu::Memory routes_;
    gpu::Memory state_;
};

}  // namespace farside::nvshmem
