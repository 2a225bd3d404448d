#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "job/bootstrap/control_block.hpp"
#include "job/symmetric/symmetric_memory.hpp"
#include "transport/shm/accumulator.hpp"

namespace farside::job {

// One member's part of a team's shared state. Only its owner writes it.
struct SyncBlock {
    // A small value travels in the same cache line as the word that announces it.
    struct alignas(128) Slot {
        std::atomic<std::uint64_t> step;
        alignas(16) std::array<std::byte, 240> payload;
    };
    // Used in turn, so that one can be filled while slower members still read the other.
    std::array<Slot, 2> slots;
    // Steps never go back, even when a block is reused: a member of its last team may still look.
    std::atomic<std::uint64_t> first_step;
    // Which team this is, for members that have no parent team to tell them.
    std::array<std::atomic<std::uint64_t>, 4> label;
};

// The library's own shared memory on each PE. Unlike the heap it is not symmetric, since teams are
// made by only some PEs.
class SyncArea {
  public:
    using Index = std::uint32_t;
    using Label = std::array<std::uint64_t, 4>;

    struct Release {
        SyncArea* area;
        void operator()(SyncBlock* block) const { area->release(block); }
    };
    using OwnedBlock = std::unique_ptr<SyncBlock, Release>;

    SyncArea(const SymmetricMemory& memory, int pe);

    // Null when the area is full. Until a block is released, indices count up from 0.
    OwnedBlock allocate();
    std::size_t capacity() const { return capacity_; }
    Index index_of(const SyncBlock& mine) const;
    // That PE is mapped here.
    SyncBlock& block(int pe, Index index) const;

    // For PEs on other hosts to read.
    void announce(Departure how) const { header(pe_).departure = how; }
    static SymmetricAddress departure_address(const SymmetricMemory& memory) {
        return memory.sync_area() + offsetof(Header, departure);
    }

    // For accumulates to the heap of a PE that is mapped here.
    static shm::ZoneLocks& zone_locks(const SymmetricMemory& memory, int pe) {
        return *reinterpret_cast<shm::ZoneLocks*>(
            memory.pointer(memory.sync_area() + offsetof(Header, zone_locks), pe));
    }

    // Lets other PEs find one of our blocks by its label, until it is withdrawn. False if too many
    // threads are doing so at once.
    bool offer(SyncBlock& mine, const Label& label);
    void withdraw(const SyncBlock& mine);
    std::optional<Index> find_offer(int pe, const Label& label) const;

  private:
    struct alignas(SyncBlock) Header {
        std::atomic<Departure> departure;
        std::atomic<Index> most_offers;
        std::array<std::atomic<Index>, 1022> offers;  // an index plus 1, or 0
        shm::ZoneLocks zone_locks;
    };
    Header& header(int pe) const {
        return *reinterpret_cast<Header*>(memory_.pointer(memory_.sync_area(), pe));
    }
    void release(SyncBlock* block);

    const SymmetricMemory& memory_;
    int pe_;
    std::size_t capacity_;
    std::mutex mutex_;
    Index used_ = 0;
    std::vector<Index> released_;
};

}  // namespace farside::job
