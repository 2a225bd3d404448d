#pragma once

#include "armci/memory/directory.hpp"

namespace farside::armci {

// ARMCI's SMP domains. A node's ranks can load and store through each other's pointers, and Global
// Arrays also needs them to be consecutive. Its mirrored arrays are wrong unless all nodes have the
// same size. So a host may be several nodes.
class Nodes {
  public:
    // Collective.
    Nodes(job::Job& job, const Directory& directory);

    int count() const { return count_; }
    int mine() const { return mine_; }
    // These throw if the number is out of range.
    int of_rank(int rank) const;
    job::PeRange ranks_of(int node) const;

  private:
    int size_;
    int count_;
    int mine_;
};

}  // namespace farside::armci
