#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/settings.hpp"
#include "job/bootstrap/bootstrap.hpp"
#include "job/collectives/named_teams.hpp"
#include "job/collectives/team.hpp"
#include "job/health/membership.hpp"
#include "job/health/waiter.hpp"
#include "job/health/watchdog.hpp"
#include "job/network.hpp"
#include "job/symmetric/channel.hpp"
#include "job/symmetric/globals.hpp"
#include "job/symmetric/heap.hpp"
#include "job/symmetric/symmetric_memory.hpp"
#include "job/symmetric/sync_area.hpp"

namespace farside::job {

// A fixed set of PEs with symmetric memory, from one initialisation to its finalization.
class Job {
  public:
    // Collective. `concurrent` says that this PE's threads may run collectives at the same time.
    Job(Bootstrap& bootstrap, Globals& globals, const Settings& settings, const FrontEnd& front_end,
        bool concurrent);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() = default;

    // Collective. Afterwards no other PE uses our memory, and the job may be destroyed.
    // `last_words` runs once all PEs have come, while they can still be reached over the network.
    void finish(Departure how, const std::function<void()>& last_words = nullptr);

    // For whoever has given the control block's abort status. See Watchdog::spread.
    void spread(AbortStatus abort_status, const std::string& text) const {
        if (watchdog_) watchdog_->spread(abort_status, text);
    }

    int pe() const { return membership_.pe(); }
    int pes() const { return membership_.pes(); }
    bool runs_same_program(int pe) const;
    // The lowest of the PEs that are mapped where that one is.
    int host_of(int pe) const;
    bool any_pe_is_concurrent() const { return job_config_.any_concurrent; }
    // Whether any PE has FARSIDE_CHECK.
    bool checks() const { return job_config_.any_checks; }
    bool finds_races() const { return job_config_.any_finds_races; }
    // Whether some PE is not mapped here, or races are looked for.
    bool networked() const { return network_ != nullptr; }

    const SymmetricMemory& memory() const { return memory_; }
    Heap& heap() { return heap_; }
    Waiter& waiter() { return waiter_; }
    // Null unless it is networked.
    Network* network() const { return network_.get(); }
    Channel new_channel() const { return Channel(network_.get()); }
    Team& world() { return world_; }
    // PEs whose memory is mapped here: all of them, if their numbers are evenly spaced.
    Team& host_team() { return host_team_; }
    // Collective over this host's PEs. Gives each of the others a copy of our file.
    void exchange_files(int mine, const std::function<void(int pe, int theirs)>& visit);
    NamedTeams& named_teams() { return named_teams_; }

  private:
    SymmetricMemory share_memory(Globals& globals, const Settings& settings,
                                 const FrontEnd& front_end, bool concurrent);
    std::unique_ptr<Network> open_network(const Settings& settings);
    bool maps_all() const { return std::ssize(mapped_pes_) == pes(); }
    std::uintptr_t common_address_of_heap(int neighbour) const;
    std::vector<int> choose_mapped_pes() const;
    const PeConfig& config_of(int neighbour) const {
        return membership_.control_block().record(neighbour).config;
    }
    void wait_for_neighbours(const std::function<bool(int pe)>& absent);
    void meet();
    Watchdog::Duties watchdogs_duties(const Settings& settings);
    Team predefined_team(PeRange pes);

    Bootstrap& bootstrap_;
    Membership membership_;
    bool crowded_;
    Waiter waiter_;
    JobConfig job_config_{};
    std::vector<int> mapped_pes_;
    SymmetricMemory memory_;
    std::unique_ptr<Network> network_;
    Heap heap_;
    SyncArea sync_area_;
    TeamResources team_resources_;
    Team world_;
    Team host_team_;
    Team leavers_;  // the world again, so that finalizing too early is not taken for a barrier
    NamedTeams named_teams_;
    std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace farside::job
