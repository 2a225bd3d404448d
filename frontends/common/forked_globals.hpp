#pragma once

#include "job/globals.hpp"

namespace farside::front {

// From now on a forked child gets its own copy. Call it before they are shared, and link
// libfarside-fork.
void protect_from_forks(job::Globals& globals);

}  // namespace farside::front
