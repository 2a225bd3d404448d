#pragma once

#include <farside/nvshmem/state.h>

#include <atomic>
#include <bitset>
#include <deque>
#include <vector>

#include "base/clock.hpp"
#include "gpu/cuda.hpp"
#include "transport/rail.hpp"

namespace farside::nvshmem {

// NICs' send queues that are lent to one GPU's kernels. include/farside/nvshmem/queues.h has their
// end.
//
// The host follows the same completions on its own, and writes nothing that kernels read. So it
// finds errors and silence, and knows what is complete although no kernel is running.
class Queues {
  public:
    // Opens several on each NIC. Throws if one cannot be had, or mapped for the GPU.
    Queues(std::span<Domain* const> nics, const gpu::Gpu& gpu, std::size_t entries,
           Clock::duration timeout);

    // Queue i is on NIC i % nics.size().
    std::size_t size() const { return queues_.size(); }
    LentQueue& operator[](std::size_t index) const { return *queues_[index].lent; }
    kernel::Queue* on_gpu() const { return reinterpret_cast<kernel::Queue*>(on_gpu_.get()); }
    // Words of the host's that gets may land in, one for each of the ring's answers.
    const std::uint64_t* landings() const { return shared().landings.data(); }

    // For one thread, which keeps calling it. Returns whether any entry is under way. Throws if
    // one has failed, or has taken longer than the timeout.
    bool follow(Clock::time_point now);
    // As far as that has seen, all entries before this one are complete.
    std::uint64_t completed(std::size_t index) const { return queues_[index].completed; }
    std::uint64_t rung(std::size_t index) const;
    // Of all queues.
    std::uint64_t messages() const;
    // The same. It copies from the GPU.
    std::uint64_t doorbells() const;

  private:
    static constexpr std::size_t per_nic = 4;

    struct Shared {
        std::array<kernel::QueueLog, per_nic * kernel::Direct::most_nics> logs;
        std::array<std::uint64_t, kernel::Ring::answer_count> landings;
    };
    struct Followed {
        std::unique_ptr<LentQueue> lent;
        std::vector<gpu::Memory> mappings;
        std::string nic;
        std::atomic<std::uint64_t> completed = 0;
        std::uint64_t reaped = 0;
        std::bitset<kernel::QueueLog::most_entries> done;
        Clock::time_point waiting_since;
    };

    Shared& shared() const { return *reinterpret_cast<Shared*>(shared_.get()); }
    kernel::Queue open(Domain& nic, std::size_t entries);
    void take_completions(std::size_t index);
    [[noreturn]] void refuse(std::size_t index, std::uint64_t entry, std::string_view why) const;

    const gpu::Gpu& gpu_;
    const Clock::duration timeout_;
    gpu::Memory shared_;
    std::vector<std::unique_ptr<RailMemory>> shared_keys_;  // by NIC
    std::deque<Followed> queues_;
    gpu::Memory on_gpu_;
};

}  // namespace farside::nvshmem
