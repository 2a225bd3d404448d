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

    // Also greets the lanes that would be better still.
    static Route find(Lanes& lanes, const Key& key, const Origin& origin);
};

}  // namespace farside::rma
