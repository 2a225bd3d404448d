#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cuda/heap.hpp"

namespace farside::nvshmem {

// Reaches other PEs' heaps through the network, for the host and for the proxy. Threads may share
// it.
class Courier {
  public:
    // Collective, in a job that is networked.
    Courier(job::Job& job, const Heap& heap);

    job::Channel& channel() { return channel_; }
    rma::Engine& engine() const { return job_.network()->engine(); }

    // These three join a batch. Their local side is host memory, of 8 bytes at most.
    void put_value(const Place& to, const void* from, std::size_t bytes) {
        channel_.submit(heap_of(to.pe), rma::Record::put(to.offset, from, bytes), nullptr);
    }
    void get_value(void* to, const Place& from, std::size_t bytes) {
        channel_.submit(heap_of(from.pe), rma::Record::get(from.offset, bytes), to);
    }
    void update(const Place& word, const Atomic& atomic, void* old) {
        channel_.submit(heap_of(word.pe), rma::Record::update(word.offset, atomic, old != nullptr),
                        old);
    }

    struct Local {
        void* address;
        bool on_gpu;
    };
    struct Signal {
        std::size_t offset = 0;
        Atomic atomic;
    };
    // `bytes` is not 0. The ticket is empty if the source is free already.
    rma::Ticket put(const Place& to, Local from, std::size_t bytes,
                    const std::optional<Signal>& signal = std::nullopt);
    rma::Ticket get(Local to, const Place& from, std::size_t bytes);

    // Lets running kernels see what gets have brought.
    void expose_to_kernels() const;

  private:
    // In the job's own heap, where others read it at their first operation on us.
    struct Notice {
        std::uint64_t key_bytes;
        std::array<std::byte, 8184> key;
    };

    rma::RemoteRegion& heap_of(int pe) {
        rma::RemoteRegion* const known =
            shortcuts_[static_cast<std::size_t>(pe)].load(std::memory_order_acquire);
        return known != nullptr ? *known : fetch_key(pe);
    }
    [[gnu::cold]] rma::RemoteRegion& fetch_key(int pe);
    rma::Work work_for(const Place& remote, bool write, Local local, std::size_t bytes);

    job::Job& job_;
    const Heap& heap_;
    std::shared_ptr<const LocalRegion> region_;
    Notice* notice_;
    job::Channel channel_;
    std::mutex mutex_;
    std::vector<std::shared_ptr<rma::RemoteRegion>> heaps_;
    std::vector<std::atomic<rma::RemoteRegion*>> shortcuts_;  // by PE
};

}  // namespace farside::nvshmem
