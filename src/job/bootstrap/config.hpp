#pragma once

#include <cstdint>

#include "base/settings.hpp"
#include "job/symmetric/memory_plan.hpp"

namespace farside::job {

// What a PE tells the others when it initialises.
struct PeConfig {
    MemoryPlan memory;
    std::uint64_t program;  // the executable's fingerprint
    bool globals_shared;
    bool crowded;
    bool concurrent;
    bool checks;
    bool finds_races;
    bool guards_heap;
    Transport transport;
    bool network_only;
    std::uintptr_t vacancy;  // see MemoryPlan::find_vacancy; 0 if any address will do
};

// The configs of some PEs, summed up.
struct JobConfig {
    MemoryPlan memory;
    std::uint64_t program;  // the first PE's
    bool one_program;
    bool any_concurrent;
    bool any_checks;
    bool any_finds_races;
    bool any_guards_heap;
    bool any_crowded;
    bool any_network_only;
    bool any_asks_for_shm;
    Transport transport;  // ofi if any asks for that, or else tcp if any does

    static JobConfig of(const PeConfig& config);
    // With those of later PEs.
    void merge(const JobConfig& later);
};

}  // namespace farside::job
