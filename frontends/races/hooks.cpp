// What the compiler calls for each load and store. They are linked into the program, because a call
// into a shared library would take as long again.

#include "races/runs.hpp"

using farside::instrumentation::note;

// NOLINTBEGIN(*-reserved-identifier)
#define HOOK(name, writes, bytes) \
    extern "C" void __tsan_##name(const void* address) { note(writes, address, bytes); }
#define HOOKS(prefix, bytes) \
    HOOK(prefix##read##bytes, false, bytes) HOOK(prefix##write##bytes, true, bytes)
#define WIDE_HOOKS(prefix) HOOKS(prefix, 2) HOOKS(prefix, 4) HOOKS(prefix, 8) HOOKS(prefix, 16)
HOOKS(, 1)
WIDE_HOOKS()
WIDE_HOOKS(unaligned_)
// NOLINTEND(*-reserved-identifier)
