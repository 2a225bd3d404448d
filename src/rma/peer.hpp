#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "rma/routing/lane_load.hpp"
#include "rma/routing/pairing.hpp"
#include "rma/wire/message.hpp"
#include "transport/rails.hpp"

namespace farside::rma {

class Connection;

// The rails that a caller has chosen for a peer, wherever the memory is. Others stand in only for
// as long as none of these works.
struct Preference {
    RailSet ours;
    RailSet theirs;

    bool operator==(const Preference&) const = default;
    Distance rate(RailPair pair) const {
        return {(ours[pair.ours] ? 0U : 1U) + (theirs[pair.theirs] ? 0U : 1U), 1};
    }
};

// Another engine. Each worker that uses it has a Connection of its own, and if one of those loses
// the peer, all do. Any thread may use it.
class Peer : public std::enable_shared_from_this<Peer> {
  public:
    // Throws if it is of another release, or if no pair of rails could work.
    Peer(const Address& ours, RailList rails, Address theirs, std::string name,
         std::optional<Preference> preference, std::size_t workers, std::size_t home);

    bool belongs_to(const Address& ours) const { return &ours == &ours_; }
    const Address& address() const { return address_; }
    const std::string& name() const { return name_; }
    // If there is none, distances decide.
    const std::optional<Preference>& preference() const { return preference_; }
    // The worker that watches it, and that maps its regions.
    std::size_t home() const { return home_; }

    std::span<const RailPair> pairs() const { return pairs_; }
    // Those of its rails that are in some pair.
    const RailSet& reached() const { return reached_; }
    std::string describe(RailPair pair) const;
    bool shares_our_memory() const;
    // For a payload on any of its lanes, since a request may have to change lanes.
    std::size_t room() const { return room_; }
    std::size_t batch_room() const { return std::min(room_, largest_batch); }

    // Once this is a failure, it stays one. `why` follows the peer's name.
    bool has_failed() const { return failed_.load(std::memory_order_acquire); }
    Status status() const { return has_failed() ? failure_ : Status(); }
    void fail(std::string_view why);

    std::vector<Connection*> connections;  // by worker, and each under that one's lock
    std::atomic<std::size_t> handles = 0;  // its own and its regions', in callers' hands

  private:
    const Address& ours_;
    const Address address_;
    const std::string name_;
    const std::optional<Preference> preference_;
    const std::size_t home_;
    std::vector<RailPair> pairs_;
    RailSet reached_;
    std::size_t room_ = LaneLoad::largest_stripe + sizeof(Head);
    std::once_flag failing_;
    std::atomic<bool> failed_ = false;
    Status failure_;
};

}  // namespace farside::rma
