#pragma once

#include <vector>

#include "rma/routing/lanes.hpp"

namespace farside::rma {

// The open lanes that serve one region best, as seen from some local memory.
struct Route {
    Lane* messages = nullptr;
    std::vector<Lane*> transfers;
    bool transfers_possible = false;  // by a lane that is open, or may yet be
    bool settled = false;             // no better lane is being opened

    struct Origin {
        std::span<const Distance> distances;  // by rail
        const LocalRegion* device = nullptr;  // set unless the CPU can reach the memory

        std::uint64_t id() const { return device == nullptr ? 0 : device->key.region; }
    };
};

// One connection's routes. Each is found once until a lane changes, and serves all regions that
// are on the same NICs.
class Routes {
  public:
    explicit Routes(Lanes& lanes) : lanes_(lanes) {}

    std::uint64_t changes() const { return lanes_.changes(); }
    // Also greets the lanes that would be better still. The result lasts until the next call.
    const Route& find(const Key& key, const Route::Origin& origin);

    // All that a route depends on, apart from the lanes.
    struct Ends {
        bool operator==(const Ends&) const = default;

        std::vector<Distance> ours;                   // by rail
        std::vector<std::optional<Distance>> theirs;  // where the region is registered
        std::optional<RailSet> nics;  // that have the local memory, unless the CPU can reach it
        Backing backing = Backing::process;
    };

  private:
    Lanes& lanes_;
    std::uint64_t found_at_ = 0;
    std::vector<std::pair<Ends, Route>> known_;
};

}  // namespace farside::rma
