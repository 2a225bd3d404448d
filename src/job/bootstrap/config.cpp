#include "job/bootstrap/config.hpp"

#include <algorithm>

namespace farside::job {

JobConfig JobConfig::of(const PeConfig& config) {
    return {config.memory,
            config.program,
            true,
            config.concurrent,
            config.checks,
            config.finds_races,
            config.guards_heap,
            config.crowded,
            config.network_only,
            config.transport == Transport::shm,
            config.transport == Transport::shm ? Transport::automatic : config.transport};
}

void JobConfig::merge(const JobConfig& later) {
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
