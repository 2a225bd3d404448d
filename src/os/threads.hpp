#pragma once

#include <sys/types.h>

#include <span>

namespace farside::os {

// Whether each thread of this process, apart from `ignored`, sleeps until another thread wakes it:
// in a join, on a mutex or in an idle pool. False if the kernel does not say.
bool other_threads_are_parked(std::span<const pid_t> ignored);

}  // namespace farside::os
