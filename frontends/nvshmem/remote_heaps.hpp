#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "job/symmetric/key_directory.hpp"
#include "nvshmem/heap.hpp"

namespace farside::nvshmem {

// Reaches other PEs' heaps through the network, for the host and for the proxy. Threads may share
// it.
class RemoteHeaps {
  public:
    // Collective, in a job that is networked.
    RemoteHeaps(job::Job& job, const Heap& heap);

    // Collective. Each chunk is a region of its own. A removal comes after a barrier.
    void add(const Chunk& chunk);
    void remove(const Chunk& chunk);
    // For a local buffer, so that NICs reach it.
    std::shared_ptr<const LocalRegion> expose(os::Bytes range, bool on_gpu) const;

    const LocalRegion& region_of(const Chunk& chunk) const {
        return *chunks_.at(chunk.offset).region;
    }

    job::Channel& channel() { return channel_; }
    rma::Engine& engine() const { return job_.network()->engine(); }

    // These three join a batch. Their local side is host memory, of 16 bytes at most.
    void put_value(const Place& to, const void* from, std::size_t bytes) {
        const Remote remote = find_after_fence(to, bytes);
        channel_.submit(remote.region, rma::Record::put(remote.offset, from, bytes), nullptr);
    }
    void get_value(void* to, const Place& from, std::size_t bytes) {
        const Remote remote = find(from, bytes);
        channel_.submit(remote.region, rma::Record::get(remote.offset, bytes), to);
    }
    void update(const Place& word, const Atomic& atomic, void* old) {
        const Remote remote = find(word, atomic.width);
        channel_.submit(remote.region, rma::Record::update(remote.offset, atomic, old != nullptr),
                        old);
    }

    struct Local {
        void* address;
        bool on_gpu;  // or wherever else kernels reach
    };
    struct Signal {
        std::size_t offset = 0;
        Atomic atomic;
    };
    // `bytes` is not 0. The ticket is empty if the source is free already.
    rma::Ticket put(const Place& to, Local from, std::size_t bytes,
                    const std::optional<Signal>& signal = std::nullopt);
    // Whether put() would copy the data, and free its source at once.
    bool goes_in_batch(const Place& to, Local from, std::size_t bytes);
    rma::Ticket get(Local to, const Place& from, std::size_t bytes);
    void fence();

    // Lets running kernels see what gets have brought.
    void expose_to_kernels() const;

  private:
    struct Exposed {
        std::size_t offset;
        std::shared_ptr<const LocalRegion> region;
        job::KeyDirectory::Entry key;  // the same on every PE
        std::vector<std::shared_ptr<rma::RemoteRegion>> theirs;
        os::SparseArray<std::atomic<rma::RemoteRegion*>> shortcuts;  // by PE
    };
    struct Remote {
        rma::RemoteRegion& region;
        std::size_t offset;
    };

    Remote find(const Place& place, std::size_t bytes) {
        Exposed* const chunk = table_.find(place.offset);
        if (chunk == nullptr || bytes > chunk->offset + chunk->region->range.size() - place.offset)
            Heap::refuse_range(heap_.start() + place.offset, bytes);
        rma::RemoteRegion* const known =
            chunk->shortcuts[static_cast<std::size_t>(place.pe)].load(std::memory_order_acquire);
        return {known != nullptr ? *known : fetch_key(*chunk, place.pe),
                place.offset - chunk->offset};
    }
    Remote find_after_fence(const Place& place, std::size_t bytes) {
        const Remote remote = find(place, bytes);
        if (fences_told_[static_cast<std::size_t>(place.pe)].load(std::memory_order_acquire) !=
            fences_.load(std::memory_order_acquire))
            tell_of_fence(place.pe, remote.region);
        return remote;
    }
    [[gnu::cold]] rma::RemoteRegion& fetch_key(Exposed& chunk, int pe);
    void tell_of_fence(int pe, rma::RemoteRegion& region);
    rma::Work work_for(Remote remote, bool write, Local local, std::size_t bytes) const;

    job::Job& job_;
    const Heap& heap_;
    std::map<std::size_t, Exposed> chunks_;  // by offset
    ChunkTable<Exposed> table_;
    std::atomic<bool> nics_reach_gpu_ = false;
    job::Channel channel_;
    std::mutex mutex_;  // for each chunk's `theirs`
    std::atomic<std::uint64_t> fences_ = 0;
    std::vector<std::atomic<std::uint64_t>> fences_told_;  // by PE
};

}  // namespace farside::nvshmem
