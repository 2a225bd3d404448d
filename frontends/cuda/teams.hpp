#pragma once

#include <array>
#include <functional>
#include <memory>

#include "cuda/heap.hpp"

namespace farside::nvshmem {

// This PE's teams, here and on the GPU. A team's handle is the same on all its members.
class Teams {
  public:
    struct Entry {
        job::PeRange pes;
        job::Team* members = nullptr;  // null while it is unused
        std::unique_ptr<job::Team> owned;
        nvshmem_team_config_t config{};
    };

    // Collective.
    Teams(job::Job& job, const std::vector<int>& neighbours, const Heap& heap);

    // Throws unless this PE has it.
    const Entry& at(nvshmem_team_t team) const;

    // Collective. Members that pass the same `ranks` and are among them form a team. Nothing if
    // there is no room for one.
    std::optional<nvshmem_team_t> split(nvshmem_team_t parent, job::PeRange ranks,
                                        nvshmem_team_config_t config);
    // Collective.
    void destroy(nvshmem_team_t team);

    // Has kernels that wait for us, now or later, learn that we have left.
    void announce_departure(const std::function<void(const Place&, std::uint64_t word)>& put) const;

  private:
    void add(std::size_t handle, Entry entry);
    void describe(std::size_t handle, const kernel::Team& view) const;

    const Heap& heap_;
    int pe_;
    std::array<Entry, kernel::Reserved::most_teams> entries_;
};

[[noreturn]] void refuse_team(nvshmem_team_t team);

}  // namespace farside::nvshmem
