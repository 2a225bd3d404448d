#pragma once

#include <span>

#include "cpu/reduce_kernels.hpp"
#include "job/collectives/team.hpp"

namespace farside::armci {

// The numbers in a reduction or a selection: int, long, float or double.
using NumberType = cpu::ElementType;

// Collectives on the program's own buffers, which pass through a symmetric one.
class Collectives {
  public:
    explicit Collectives(os::Bytes staging) : staging_(staging) {}

    void broadcast(job::Team& team, os::Bytes buffer, int root) const;
    // `op` starts with an operator's name. Fortran leaves anything after it.
    void reduce(job::Team& team, void* values, std::size_t count, const char* op,
                NumberType type) const;
    // Each record starts with a number. Gives everyone the contributed one with the "min" or "max".
    void select(job::Team& team, os::Bytes record, const char* op, NumberType type,
                bool contribute) const;

  private:
    os::Bytes staging_;
};

}  // namespace farside::armci
