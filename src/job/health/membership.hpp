#pragma once

#include <cstdint>

#include "job/bootstrap/control_block.hpp"

namespace farside::job {

// Who still takes part in one run of the job, from an initialisation to its last finalization.
class Membership {
  public:
    static constexpr std::uint64_t meetings_per_start = 2;

    Membership(const HostControlBlock& control_block, int pe)
        : control_block_(control_block),
          pe_(pe),
          run_(control_block.record(pe).meetings.load() + meetings_per_start) {}

    const HostControlBlock& control_block() const { return control_block_; }
    int pe() const { return pe_; }
    int pes() const { return control_block_.pes(); }
    PeRecord& mine() const { return control_block_.record(pe_); }

    void say_farewell(Departure how) const {
        mine().departure.store(how);
        mine().farewell.store(run_);
    }
    bool said_farewell(int pe) const { return control_block_.record(pe).farewell.load() >= run_; }

    // Whether we would know of its departure, as we do for the PEs on this host.
    bool follows(int pe) const { return control_block_.record(pe).initialised(); }

    // A PE that has left writes to symmetric memory no more.
    bool has_left(int pe) const { return said_farewell(pe) || is_gone(pe); }
    // One that is gone does not even answer.
    bool is_gone(int pe) const {
        const PeRecord& record = control_block_.record(pe);
        // The last two are for wrappers, which may outlive the program or go on to another.
        return record.exited.load() || in_this_run(record.vanished.load()) ||
               record.meetings.load() > run_;
    }

    // Completes "PE 3 ...".
    const char* how_it_left(int pe) const {
        const PeRecord& record = control_block_.record(pe);
        if (said_farewell(pe)) return describe(record.departure.load());
        if (!in_this_run(record.meetings.load())) return "has exited without initialising";
        return record.exited.load()
                   ? describe(Departure::exited)
                   : "has ended without finalizing, under a wrapper that still runs";
    }

  private:
    bool in_this_run(std::uint64_t meetings) const { return meetings + meetings_per_start > run_; }

    const HostControlBlock& control_block_;
    int pe_;
    std::uint64_t run_;  // every PE's count of meetings once this start-up is over
};

}  // namespace farside::job
