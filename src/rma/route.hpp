#pragma once

#include <span>
#include <vector>

#include "memory/key.hpp"
#include "rma/peer.hpp"

namespace farside::rma {

// The open lanes that serve one region best, as seen from some local memory.
struct Route {
    Lane* messages = nullptr;
    std::vector<Lane*> transfers;
    bool transfers_possible = false;  // by a lane that is open, or may yet be
    bool settled = false;             // no better lane is being opened

    struct Origin {
        std::span<const Distance> distances;  // by rail
        std::shared_ptr<const Registration> device =
            nullptr;  // set unless the CPU can reach the memory
    };
    // Also greets the lanes that would be better still.
    static Route find(Peer& peer, const Key& key, const Origin& origin);
};

}  // namespace farside::rma
