#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "job/channel.hpp"
#include "job/network_sync.hpp"
#include "job/pe_range.hpp"
#include "job/symmetric_memory.hpp"
#include "job/sync_area.hpp"
#include "job/waiter.hpp"

namespace farside::job {

// What all of a job's teams have in common.
struct TeamResources {
    int pe;
    const SymmetricMemory& memory;
    SyncArea& sync_area;
    Waiter& waiter;
    Network* network;
    // How many members a PE hears from in each round of a sync. The same on all of a host's PEs.
    int radix;
};

// PEs that synchronise with each other. One thread at a time may make a team's collective calls.
class Team {
  public:
    static constexpr std::size_t max_payload = sizeof(SyncBlock::Slot::payload);

    // `blocks` has each member's block, by rank, and ours is `mine`.
    Team(const TeamResources& resources, PeRange pes, SyncArea::OwnedBlock mine,
         std::vector<SyncArea::Index> blocks);

    PeRange pes() const { return pes_; }
    int size() const { return pes_.size; }
    int rank() const { return rank_; }
    const SymmetricMemory& memory() const { return resources_.memory; }
    // That member's copy of an object.
    Place on(int rank, SymmetricAddress address) const {
        return memory().on(pes_.at(rank), address);
    }
    // For the collectives' own operations, which a sync completes.
    Channel& channel() { return channel_; }
    // Whether every member is mapped here.
    bool is_mapped() const { return !across_; }

    // Returns once every member has called it. What each did before is then visible.
    void sync() { exchange(nullptr, 0); }
    // See NetworkSync.
    void part() { across_->part(); }

    // A sync that carries up to max_payload bytes from each member to all, or `only` from one. They
    // can be read until this PE's next sync. Without `only`, all give some bytes or none does.
    void exchange(const void* payload, std::size_t bytes, std::optional<int> only = std::nullopt) {
        if (across_) {
            exchange_across(payload, bytes, only);
        } else {
            exchange_mapped(payload, bytes);
        }
    }
    const std::byte* payload_of(int rank) const {
        if (rank == rank_) return my_payload_.data();
        return across_ ? across_->payload_of(rank) : slot(rank).payload.data();
    }

    template <typename Value>
    void exchange(const Value& value) {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= max_payload);
        exchange(&value, sizeof value);
    }
    template <typename Value>
    Value value_of(int rank) const {
        Value value;
        std::memcpy(&value, payload_of(rank), sizeof value);
        return value;
    }

    struct Split {
        bool succeeded = false;      // false on every member if any is out of room
        std::unique_ptr<Team> team;  // null on those that are not in it
    };
    // Collective. Members that pass the same `ranks` and are among them form a team.
    Split split(PeRange ranks);

  private:
    void exchange_mapped(const void* payload, std::size_t bytes);
    void exchange_across(const void* payload, std::size_t bytes, std::optional<int> only);
    SyncBlock::Slot& slot(int rank) const {
        return blocks_[static_cast<std::size_t>(rank)]->slots[turn_];
    }

    const TeamResources& resources_;
    PeRange pes_;
    int rank_;
    SyncArea::OwnedBlock mine_;
    Channel channel_;
    std::unique_ptr<NetworkSync> across_;  // or, if all are mapped:
    std::vector<SyncBlock*> blocks_;
    std::uint64_t rounds_ = 0;
    std::uint64_t step_ = 0;
    std::size_t turn_ = 0;
    // Reading our own slot would fetch its cache line back from whoever read it last.
    alignas(16) std::array<std::byte, max_payload> my_payload_{};
};

}  // namespace farside::job
