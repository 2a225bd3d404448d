#include "job/config.hpp"

#include <algorithm>

namespace farside::job {

Terms Terms::of(const Card& card) {
    return {card.memory,
            card.program,
            true,
            card.concurrent,
            card.checks,
            card.finds_races,
            card.guards_heap,
            card.crowded,
            card.network_only,
            card.transport == Transport::shm,
            card.transport == Transport::shm ? Transport::automatic : card.transport};
}

void Terms::merge(const Terms& later) {
    memory = memory.common_with(later.memory);
    one_program = one_program && later.one_program && program == later.program;
    any_concurrent = any_concurrent || later.any_concurrent;
    any_checks = any_checks || later.any_checks;
    any_finds_races = any_finds_races || later.any_finds_races;
    any_guards_heap = any_guards_heap || later.any_guards_heap;
    any_crowded = any_crowded || later.any_crowded;
    any_network_only = any_network_only || later.any_network_only;
    any_asks_for_shm = any_asks_for_shm || later.any_asks_for_shm;
    transport = std::max(transport, later.transport);
}

}  // namespace farside::job
