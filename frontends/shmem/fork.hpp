#pragma once

#include "job/globals.hpp"

namespace farside::shmem {

// Before they are shared.
void protect_from_forks(job::Globals& globals);

}  // namespace farside::shmem
