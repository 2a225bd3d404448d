#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "armci/arguments.hpp"
#include "job/job.hpp"
#include "job/symmetric/key_directory.hpp"
#include "os/spin_lock.hpp"

namespace farside::armci {

// Part of one rank's heap.
struct Extent {
    std::size_t offset = 0;
    std::size_t bytes = 0;

    std::size_t end() const { return offset + bytes; }
    bool contains(Extent inner) const {
        const std::size_t lead = inner.offset - offset;
        return lead < bytes && inner.bytes <= bytes - lead;
    }
    bool overlaps(Extent other) const { return offset < other.end() && other.offset < end(); }
    // Grows as little as it must.
    void include(Extent other) {
        const std::size_t first = bytes == 0 ? other.offset : std::min(offset, other.offset);
        *this = {first, (bytes == 0 ? other.end() : std::max(end(), other.end())) - first};
    }
};

// One rank's share of an allocation.
struct Block {
    Extent data;
    job::KeyDirectory::Entry key = job::KeyDirectory::no_entry;  // if it is registered for RDMA
    std::uint64_t serial = 0;                                    // among its owner's
};

// The blocks that this rank may reach, by their owners and addresses. An address is always the one
// that the owner has, so it means the same on every rank. Any thread may use it.
class Directory {
  public:
    // Collective.
    explicit Directory(job::Job& job);

    std::size_t check_rank(int rank) const { return as_index(rank, owners_.size(), "rank"); }
    std::byte* address_of(int rank, std::size_t offset) const {
        return reinterpret_cast<std::byte*>(owners_[check_rank(rank)].heap + offset);
    }

    // An empty one is left out.
    void add(int rank, const Block& block);
    // Unless another has taken its place.
    void remove(int rank, const Block& block);

    // Throws unless one block has the whole range, which is not empty.
    job::Place locate(int rank, const void* address, std::size_t bytes) {
        Owner& owner = owners_[check_rank(rank)];
        const Extent range{reinterpret_cast<std::uintptr_t>(address) - owner.heap, bytes};
        if (!owner.latest.get().contains(range)) search(rank, range);
        return job_.memory().on(rank, {job::SymmetricMemory::heap_segment, range.offset});
    }

    struct Registration {
        std::shared_ptr<rma::RemoteRegion> region;
        std::size_t start = 0;  // in the heap
    };
    // Of the block that has the whole range, if any does and is registered. Its key is read from
    // its owner the first time, so that allocating costs no more than an exchange of offsets.
    Registration registration_of(int rank, Extent range);

  private:
    struct Entry {
        Block block;
        std::shared_ptr<rma::RemoteRegion> region;
    };
    // Written under the lock, and read without it: locking would double the time of a small get.
    class Latest {
      public:
        // Empty if it is changing.
        Extent get() const {
            const std::uint64_t before = changes_.load(std::memory_order_acquire);
            const Extent extent{offset_.load(std::memory_order_acquire),
                                bytes_.load(std::memory_order_acquire)};
            const bool whole =
                before % 2 == 0 && changes_.load(std::memory_order_relaxed) == before;
            return whole ? extent : Extent();
        }
        void set(Extent extent) {
            const std::uint64_t before = changes_.load(std::memory_order_relaxed);
            changes_.store(before + 1, std::memory_order_relaxed);
            offset_.store(extent.offset, std::memory_order_release);
            bytes_.store(extent.bytes, std::memory_order_release);
            changes_.store(before + 2, std::memory_order_release);
        }

      private:
        std::atomic<std::uint64_t> changes_ = 0;
        std::atomic<std::size_t> offset_ = 0;
        std::atomic<std::size_t> bytes_ = 0;
    };
    struct Owner {
        std::uintptr_t heap = 0;
        Latest latest;               // the block that was last found
        std::vector<Entry> entries;  // in order

        // The first that ends beyond it.
        std::vector<Entry>::iterator from(std::size_t offset);
    };

    void search(int rank, Extent range);
    // Those that overlap it, or only the one of them with that serial.
    void erase(int rank, Extent extent, std::optional<std::uint64_t> serial);

    job::Job& job_;
    os::SpinLock lock_;
    std::vector<Owner> owners_;
};

}  // namespace farside::armci
