#pragma once

#include <functional>

#include "base/settings.hpp"
#include "job/bootstrap.hpp"
#include "job/globals.hpp"
#include "job/heap.hpp"
#include "job/named_teams.hpp"
#include "job/roster.hpp"
#include "job/symmetric_memory.hpp"
#include "job/sync_area.hpp"
#include "job/team.hpp"
#include "job/waiter.hpp"

namespace farside::job {

// A fixed set of PEs with symmetric memory, from one initialisation to its finalization.
class Job {
  public:
    // Collective.
    Job(const Bootstrap& bootstrap, Globals& globals, const Settings& settings);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() = default;

    // Collective. Afterwards no other PE uses our memory, and the job may be destroyed.
    void finish();

    int pe() const { return roster_.pe(); }
    int pes() const { return roster_.pes(); }
    bool runs_same_program(int pe) const;

    const SymmetricMemory& memory() const { return memory_; }
    Heap& heap() { return heap_; }
    Waiter& waiter() { return waiter_; }
    Team& world() { return world_; }
    // The PEs whose memory is mapped here.
    Team& machine() { return machine_; }
    NamedTeams& named_teams() { return named_teams_; }

  private:
    SymmetricMemory share_memory(const Bootstrap& bootstrap, Globals& globals,
                                 const Settings& settings);
    void wait_for_all(const std::function<bool(int pe)>& absent);
    void meet();
    Team team_of_all();

    Roster roster_;
    bool crowded_;
    Waiter waiter_;
    SymmetricMemory memory_;
    Heap heap_;
    SyncArea sync_area_;
    TeamResources team_resources_;
    Team world_;
    Team machine_;
    NamedTeams named_teams_;
};

}  // namespace farside::job
