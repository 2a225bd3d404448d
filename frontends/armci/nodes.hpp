#pragma once

#include <vector>

#include "armci/directory.hpp"

namespace farside::armci {

// ARMCI's SMP domains. A node's ranks can load and store through each other's pointers, and Global
// Arrays also needs them to be consecutive. So a host whose ranks are not is several nodes.
class Nodes {
  public:
    // Collective.
    Nodes(job::Job& job, const Directory& directory);

    int count() const { return static_cast<int>(firsts_.size()) - 1; }
    int mine() const { return mine_; }
    // These throw if the number is out of range.
    int of_rank(int rank) const;
    job::PeRange ranks_of(int node) const;

  private:
    std::vector<int> firsts_;  // each node's first rank, and then the number of ranks
    int mine_;
};

}  // namespace farside::armci
