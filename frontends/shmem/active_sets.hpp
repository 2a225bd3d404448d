#pragma once

#include "job/collectives/team.hpp"
#include "os/memory/mapping.hpp"
#include "shmem/library.hpp"

// The deprecated active sets. Each is a team, so pSync is neither read nor written. Where threads
// may run collectives on one set at the same time, each pSync names a team of its own.
namespace farside::shmem {

// Collective the first time. Throws unless the set is valid and includes this PE.
job::Team& active_set(int start, int log_stride, int size, const long* sync);

// Collective, at each nested initialisation: PEs must agree on whether any of them has such
// threads.
void agree_on_active_sets(Library& library, bool concurrent);

// Drops the sets whose pSync was in a block that every PE has finished with.
void forget_active_sets_in(os::Bytes block);
// For when the library is finalized.
void forget_all_active_sets();

}  // namespace farside::shmem
