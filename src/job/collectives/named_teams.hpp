#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "job/collectives/team.hpp"

namespace farside::job {

// Teams that are never created or destroyed by the program: their members only agree on a set of
// PEs, and perhaps on a symmetric address as its name. Each is set up at its first use, by its
// members alone.
class NamedTeams {
  public:
    explicit NamedTeams(const TeamResources& resources) : resources_(resources) {}

    // Collective over `pes`, which includes this PE.
    Team& get(SymmetricAddress name, PeRange pes);
    // The same for any PEs, in order. They have one such team, which lasts as long as the job.
    Team& get(const std::vector<int>& pes);

    // Drops the teams named in memory that every PE has finished with.
    void forget(SymmetricAddress start, std::size_t bytes);

  private:
    std::unique_ptr<Team> gather(const SyncArea::Label& label, PeRange pes) const;

    const TeamResources& resources_;
    std::mutex mutex_;
    std::map<std::pair<SymmetricAddress, PeRange>, std::unique_ptr<Team>> teams_;
    std::map<std::vector<int>, std::unique_ptr<Team>> listed_teams_;
};

}  // namespace farside::job
