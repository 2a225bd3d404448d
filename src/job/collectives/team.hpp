#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "job/collectives/host_sync.hpp"
#include "job/collectives/hosts.hpp"
#include "job/collectives/pe_range.hpp"
#include "job/collectives/team_resources.hpp"
#include "job/symmetric/channel.hpp"

namespace farside::job {

// PEs that synchronise with each other: first within each host, and then through the hosts'
// leaders. One thread at a time may make a team's collective calls.
class Team {
  public:
    static constexpr std::size_t max_payload = HostSync::max_payload;

    // Asked only about members that are mapped here. Our own block is `mine`.
    using BlockOf = std::function<SyncArea::Index(int rank)>;
    Team(const TeamResources& resources, PeRange pes, std::uint64_t name, SyncArea::OwnedBlock mine,
         const BlockOf& block_of);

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
    Channel new_channel() const { return Channel(resources_.network); }

    // Whether every member is mapped here. If so, seats are ranks, and there are no hosts().
    bool is_mapped() const { return !hosts_; }
    HostSync& host() { return host_; }
    Hosts& hosts() { return *hosts_; }
    bool leads_host() const { return host_.seat() == 0; }
    // The copy of an object that the member in that seat has.
    std::byte* at_seat(int seat, SymmetricAddress address) const {
        return memory().on(host_.pe_at(seat), address).mapped;
    }

    // Returns once every member has called it. What each did before is then visible.
    void sync() { is_mapped() ? host_.sync() : sync_across(); }
    // The last sync of a job with a network, which PEs come to after they have left.
    void part();

    // A sync that carries up to max_payload bytes from each member to all. They can be read until
    // this PE's next sync.
    void exchange(const void* payload, std::size_t bytes) {
        is_mapped() ? host_.exchange(payload, bytes) : exchange_across(payload, bytes);
    }
    const std::byte* payload_of(int rank) const {
        return is_mapped() ? host_.payload_of(rank)
                           : exchanged_.data() + payload_offsets_[static_cast<std::size_t>(rank)];
    }
    template <typename Value>
    void exchange(const Value& value) {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= max_payload);
        exchange(&value, sizeof value);
    }
    template <typename Value>
    Value value_of(int rank) const {
        Value value{};
        std::memcpy(&value, payload_of(rank), sizeof value);
        return value;
    }

    // An exchange that says whether every member has passed true.
    bool holds_for_all(bool mine);

    // Beyond this, transfers beat messages.
    static constexpr std::size_t longest_to_combine = 4096;
    // A sync that merges the members' values, of up to `longest` bytes, in an order
    // that depends only on where they run.
    Blob combine(ByteView mine, std::size_t longest, const Hosts::Merge& merge);
    // Across hosts, gives every member the root's `value`. Unless it `syncs`, a member may
    // return before the others have come.
    void spread(os::Bytes value, int root, bool syncs);
    // Throws unless another member's value has the size that our own call implies.
    static void expect_size(ByteView value, std::size_t bytes);

    struct Split {
        bool succeeded = false;      // false on every member if any is out of room
        std::unique_ptr<Team> team;  // null on those that are not in it
    };
    // Collective. Members that pass the same `ranks` and are among them form a team.
    Split split(PeRange ranks);

  private:
    template <typename Across>
    Blob through_leaders(ByteView mine, std::size_t longest, const Hosts::Merge& merge,
                         Across across);
    void sync_across();
    void exchange_across(const void* payload, std::size_t bytes);

    const TeamResources& resources_;
    PeRange pes_;
    int rank_;
    std::uint64_t name_;
    std::uint64_t splits_ = 0;
    unsigned spreads_ = 0;
    Channel channel_;
    HostSync host_;
    std::unique_ptr<Hosts> hosts_;
    Blob exchanged_;
    std::vector<std::size_t> payload_offsets_;  // in that, by rank
};

}  // namespace farside::job
