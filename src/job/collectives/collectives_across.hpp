#pragma once

#include <cstddef>
#include <span>

#include "job/collectives/team.hpp"

// The collectives of a team with several hosts, whose arguments have been checked. Only one member
// from each host uses the network, and the others reach its memory.
namespace farside::job::across {

// `dest` is null if this member is to get nothing.
void broadcast(Team& team, std::byte* dest, const std::byte* source, std::size_t bytes, int root);

// Each member's part starts at its place in `offsets`, which ends with their total.
void collect(Team& team, SymmetricAddress dest, const std::byte* source,
             std::span<const std::size_t> offsets);

// For small blocks, each of which is laid out as `block` says.
void alltoall(Team& team, SymmetricAddress dest, SymmetricAddress source, const Strides& block);

}  // namespace farside::job::across
