#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "job/team.hpp"

namespace farside::job {

// Teams that are never created or destroyed by the program: their members only agree on a set of
// PEs and on a symmetric address as its name. Each is set up at its first use, by its members
// alone.
class NamedTeams {
  public:
    explicit NamedTeams(const TeamResources& resources) : resources_(resources) {}

    // Collective over `pes`, which includes this PE.
    Team& get(SymmetricAddress name, PeRange pes);

    // Drops the teams named in memory that every PE has finished with.
    void forget(SymmetricAddress start, std::size_t bytes);

  private:
    std::unique_ptr<Team> gather(SymmetricAddress name, PeRange pes) const;

    const TeamResources& resources_;
    std::mutex mutex_;
    std::map<std::pair<SymmetricAddress, PeRange>, std::unique_ptr<Team>> teams_;
};

}  // namespace farside::job
