#pragma once

#include <array>
#include <functional>
#include <memory>

#include "nvshmem/heap.hpp"

namespace farside::nvshmem {

// This PE's teams, here and on the GPU. A team's handle is the same on all its members.
class Teams {
  public:
    struct Entry {
        job::PeRange pes;
        job::Team* members = nullptr;  // null while it is unused
        std::unique_ptr<job::Team> owned;
        int contexts = 0;
        std::shared_ptr<const std::vector<int>> list =
            nullptr;  // the table of `pes`, if it has its own
    };

    // Collective.
    Teams(job::Job& job, const std::vector<int>& neighbours, const Heap& heap,
          Clock::duration timeout);

    // Throws unless this PE has it.
    const Entry& at(nvshmem_team_t team) const;

    // Collective. Members that pass the same `ranks` and are among them form a team. Nothing if
    // there is no room for one.
    std::optional<nvshmem_team_t> split(nvshmem_team_t parent, job::PeRange ranks, int contexts);
    // Only its members take part in making it. Some PE must have made the id, for this team alone.
    std::uint64_t new_id();
    std::optional<nvshmem_team_t> join(std::uint64_t id, int size, int rank, int contexts);
    // Collective.
    void destroy(nvshmem_team_t team);

    // Has kernels that wait for us, now or later, learn that we have left.
    void announce_departure(const std::function<void(const Place&, std::uint64_t word)>& put) const;

  private:
    // So many teams may be joining at once by one PE's ids.
    static constexpr std::size_t most_joining = 64;

    std::optional<std::size_t> agree_on_handle(job::Team& members) const;
    std::vector<int> meet_by_id(std::uint64_t id, int size, int rank) const;
    nvshmem_team_t add_listed(std::size_t handle, std::vector<int> pes, int contexts);
    job::Team& members_of(std::vector<int> pes) const;
    void add(std::size_t handle, Entry entry);
    void describe(std::size_t handle, const kernel::Team& view) const;

    job::Job& job_;
    const Heap& heap_;
    const Clock::duration timeout_;
    int pe_;
    std::uint64_t*
        sign_up_;  // in the job's own heap: for each of those teams, a word for each rank
    std::atomic<std::uint32_t> ids_ = 0;
    std::array<Entry, kernel::Reserved::most_teams> entries_;
};

[[noreturn]] void refuse_team(nvshmem_team_t team);

}  // namespace farside::nvshmem
