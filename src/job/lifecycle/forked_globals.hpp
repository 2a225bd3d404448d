#pragma once

#include "job/symmetric/globals.hpp"

namespace farside::lifecycle {

// From now on a forked child gets its own copy. Call it before they are shared, and link
// libfarside-fork.
void protect_from_forks(job::Globals& globals);

}  // namespace farside::lifecycle
