#include "armci/groups.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace farside::armci {

Group::Group(job::Job& job, const Nodes& nodes, int id, std::vector<int> members, Communicator comm)
    : job_(job),
      nodes_(nodes),
      id_(id),
      members_(std::move(members)),
      rank_(static_cast<int>(std::ranges::find(members_, job.pe()) - members_.begin())),
      comm_(std::move(comm)) {
    if (rank_ == std::ssize(members_)) rank_ = MPI_UNDEFINED;
}

std::vector<int> Group::members_in(Scope scope) const {
    std::vector<int> ranks = members_;
    std::ranges::sort(ranks);
    const auto node_of = [&](int rank) { return nodes_.of_rank(rank); };
    if (scope == Scope::node)
        std::erase_if(ranks, [&](int rank) { return node_of(rank) != nodes_.mine(); });
    if (scope == Scope::masters)
        ranks.erase(std::ranges::unique(ranks, {}, node_of).begin(), ranks.end());
    return ranks;
}

job::Team* Group::team(Scope scope) {
    job::Team*& team = teams_.at(static_cast<std::size_t>(scope));
    if (team != nullptr) return team;
    if (rank_ < 0) throw Error("this rank is not in the group; only its members may call this");
    const std::vector<int> ranks = members_in(scope);
    if (!std::ranges::binary_search(ranks, job_.pe())) return nullptr;
    return team = std::ssize(ranks) == job_.pes() ? &job_.world() : &job_.named_teams().get(ranks);
}

int Group::place_in(const job::Team& team, int rank) {
    const std::optional<int> place = team.pes().rank_of(rank);
    if (!place) throw Error("rank {} is outside this call's group or scope; name a member", rank);
    return *place;
}

Groups::Groups(job::Job& job, const Nodes& nodes, Communicator world) : job_(job), nodes_(nodes) {
    std::vector<int> all(static_cast<std::size_t>(job.pes()));
    std::iota(all.begin(), all.end(), 0);
    groups_.try_emplace(0, job, nodes, 0, std::move(all), std::move(world));
}

Group& Groups::find(std::intptr_t id) {
    const auto found = groups_.find(id);
    if (found == groups_.end())
        throw Error("group {} has been freed, or was never created; check the handle", id);
    return found->second;
}

Group& Groups::create(const Group& parent, std::span<const int> ranks) {
    std::vector<int> members;
    std::vector<bool> listed(static_cast<std::size_t>(job_.pes()));
    for (const int rank : ranks) {
        const auto member = static_cast<std::size_t>(members.emplace_back(parent.member(rank)));
        if (listed[member]) throw Error("rank {} is listed twice; list each member once", rank);
        listed[member] = true;
    }
    Communicator comm = listed[static_cast<std::size_t>(job_.pe())]
                            ? world().communicator().select(members)
                            : Communicator();
    const int id = ++last_id_;
    return groups_.try_emplace(id, job_, nodes_, id, std::move(members), std::move(comm))
        .first->second;
}

void Groups::free(const Group& group) {
    const int id = group.id();
    if (id == 0) throw Error("the world group cannot be freed; ARMCI_Finalize does that");
    if (id == default_) default_ = 0;
    groups_.erase(id);
}

}  // namespace farside::armci
