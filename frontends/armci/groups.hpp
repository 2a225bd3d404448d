#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "armci/communicator.hpp"
#include "armci/memory/nodes.hpp"

namespace farside::armci {

// Which of a group's members a collective is for. A master is a group's lowest rank on a node.
enum class Scope : std::uint8_t { all, node, masters };

// Ranks in any order. This rank need not be one of them.
class Group {
  public:
    Group(job::Job& job, const Nodes& nodes, int id, std::vector<int> members, Communicator comm);

    int id() const { return id_; }
    // Their ranks in the world.
    const std::vector<int>& members() const { return members_; }
    int member(int rank) const { return members_[as_index(rank, members_.size(), "rank")]; }
    // Negative if it is not a member.
    int rank() const { return rank_; }
    const Communicator& communicator() const { return comm_; }

    // In the order of their ranks in the world, as in a team.
    std::vector<int> members_in(Scope scope) const;
    // Collective at first. Null if the scope leaves this rank out. Throws if the group does.
    job::Team* team(Scope scope);
    job::Team& team() { return *team(Scope::all); }
    // Throws unless that rank of the world is in it.
    static int place_in(const job::Team& team, int rank);

  private:
    job::Job& job_;
    const Nodes& nodes_;
    int id_;
    std::vector<int> members_;
    int rank_;
    Communicator comm_;
    std::array<job::Team*, 3> teams_{};  // by scope
};

// The live groups, by their handles.
class Groups {
  public:
    Groups(job::Job& job, const Nodes& nodes, Communicator world);

    Group& world() { return groups_.begin()->second; }
    // Throws if there is none.
    Group& find(std::intptr_t id);
    Group& default_group() { return find(default_); }
    void set_default(const Group& group) { default_ = group.id(); }

    // Collective over the new members, who are given by their ranks in the parent. Others may call
    // it too.
    Group& create(const Group& parent, std::span<const int> ranks);
    void free(const Group& group);

  private:
    job::Job& job_;
    const Nodes& nodes_;
    std::map<std::intptr_t, Group> groups_;
    int default_ = 0;
    int last_id_ = 0;
};

}  // namespace farside::armci
