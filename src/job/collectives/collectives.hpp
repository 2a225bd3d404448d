#pragma once

#include <cstddef>

#include "job/collectives/team.hpp"

// Collectives that move data. Each member reads straight from the others' memory into its own
// destination, between one sync that says the sources are ready and one that releases them. See
// collectives_across.hpp for teams with several hosts.
namespace farside::job {

void broadcast(Team& team, void* dest, const void* source, std::size_t bytes, int root,
               bool write_root);

// Concatenates the members' sources, whose sizes may differ.
void collect(Team& team, void* dest, const void* source, std::size_t bytes);

// Exchanges `count` elements with each member. The strides are in elements.
void alltoall(Team& team, void* dest, const void* source, std::size_t count,
              std::size_t element_size, std::ptrdiff_t dest_stride, std::ptrdiff_t source_stride);

}  // namespace farside::job
