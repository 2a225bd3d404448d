#pragma once

#include <sys/types.h>

#include <span>

namespace farside::os {

// Whether each thread of this process, apart from `ignored`, sleeps until another thread wakes it:
// in a join, on a mutex or in an idle pool. False if the kernel does not say.
bool other_threads_are_parked(std::span<const pid_t> ignored);

// Tells the processor that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // `yield` does nothing on server cores
#endif
}

}  // namespace farside::os
