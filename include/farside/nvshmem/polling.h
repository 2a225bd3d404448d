// How a kernel waits.
#pragma once

#include "staging.h"

namespace farside::kernel {

// The group's leader calls done(polls) until that holds. Meanwhile the group does what the host has
// staged, which may be what it waits for.
template <typename Done>
static __device__ inline void poll_until(Group group, Done done) {
    for (unsigned polls = 0;;) {
        bool has_batch = false;
        while (group.leads() && !has_batch && !done(polls)) {
            // With no network, only the host's atomics are staged.
            const unsigned period = state().native_atomics ? 64 : 1;
            has_batch = ++polls % period == 0 && try_take_batch(group.size() == 1);
            if (!has_batch) pause();
        }
        if (!group.any(has_batch)) return;
        carry_out_batch(group);
    }
}

// For something that the proxy or this GPU's other threads are sure to do.
template <typename Done>
static __device__ inline void wait_for(Group group, Done done) {
    poll_until(group, [&](unsigned /*polls*/) { return done(); });
}

static __device__ __attribute__((noinline)) inline void report_long_wait(const char* routine) {
    constexpr auto relaxed = cuda::memory_order_relaxed;
    Ring& ring = *state().ring;
    if (GpuWord<uint32_t>(state().reserved->waits_ended).exchange(0, relaxed) != 0)
        store(&ring.waits_ended, 1U, relaxed);
    store(&ring.waits_long, 1U, relaxed);
    if (const uint32_t leaver = load(&ring.leaver, relaxed))
        raise_alarm(routine, Alarm::Kind::in_vain, leaver - 1);
}

// For a write that may never come.
template <typename Done>
static __device__ inline void wait_for_word(const char* routine, Group group, Done done) {
    constexpr unsigned between_reports = 4096;
    poll_until(group, [&](unsigned polls) {
        if (done()) {
            if (polls != 0)
                GpuWord<uint32_t>(state().reserved->waits_ended)
                    .store(1, cuda::memory_order_relaxed);
            return true;
        }
        if ((polls + 1) % between_reports == 0) report_long_wait(routine);
        return false;
    });
}

}  // namespace farside::kernel
