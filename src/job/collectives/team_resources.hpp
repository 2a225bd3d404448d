#pragma once

#include <functional>

#include "job/health/waiter.hpp"
#include "job/symmetric/symmetric_memory.hpp"
#include "job/symmetric/sync_area.hpp"

namespace farside::job {

class Network;

// What all of a job's teams have in common.
struct TeamResources {
    int pe;
    const SymmetricMemory& memory;
    SyncArea& sync_area;
    Waiter& waiter;
    Network* network;
    // The lowest of the PEs that are mapped where that one is.
    std::function<int(int pe)> host_of;
    // How many members a PE hears from in each round of a sync. The same on all of a host's PEs.
    int radix;
    // Whether PEs share cores on some host.
    bool any_crowded;
};

// Makes a team's name, which all its members must work out alike, from numbers that tell it apart.
inline std::uint64_t mix_into(std::uint64_t name, std::uint64_t number) {
    const auto scramble = [](std::uint64_t bits) {  // SplitMix64
        bits += 0x9e37'79b9'7f4a'7c15;
        bits = (bits ^ (bits >> 30)) * 0xbf58'476d'1ce4'e5b9;
        bits = (bits ^ (bits >> 27)) * 0x94d0'49bb'1331'11eb;
        return bits ^ (bits >> 31);
    };
    return scramble(scramble(name) ^ number);
}

}  // namespace farside::job
