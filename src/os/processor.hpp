#pragma once

// Hints to the processor. Neither changes what a program does.
namespace farside::os {

// For each turn of a spin loop.
inline void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // `yield` does nothing on server cores
#endif
}

// Starts taking a cache line away from its readers.
inline void prefetch_for_write(const void* address) {
#ifdef __x86_64__
    asm volatile("prefetchw (%0)" : : "r"(address));  // the builtin would only prefetch to read
#else
    __builtin_prefetch(address, 1);
#endif
}

}  // namespace farside::os
