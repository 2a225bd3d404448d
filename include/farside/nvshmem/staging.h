// A kernel's end of staging. frontends/nvshmem/proxy/mover.hpp has the other, and says why kernels
// do this.
#pragma once

#include "checks.h"

namespace farside::kernel {

// For a group's leader. If it returns true, the whole group must call carry_out_batch().
static __device__ __attribute__((noinline)) inline bool try_take_batch(bool is_lone) {
    if (is_lone &&
        GpuWord<uint32_t>(state().reserved->mover_runs).load(cuda::memory_order_relaxed) != 0)
        return false;
    // The lock comes first, so that only one thread at a time polls the host's memory.
    const GpuWord<uint32_t> lock(state().reserved->staging_lock);
    if (lock.load(cuda::memory_order_relaxed) != 0 ||
        lock.exchange(1, cuda::memory_order_acquire) != 0)
        return false;
    const auto batch =
        same_bits<Staged::Batch>(load(&state().staged->posted, cuda::memory_order_acquire));
    if (batch.number == state().reserved->latest_batch.number || (is_lone && batch.urgent == 0)) {
        lock.store(0, cuda::memory_order_release);
        return false;
    }
    state().reserved->latest_batch = batch;
    return true;
}

// It may be the flag for earlier steps.
static __device__ inline void store_staged(const Staged::Step& step) {
    const auto as = [&](auto value) {
        store(reinterpret_cast<decltype(value)*>(step.address), value, cuda::memory_order_release);
    };
    if (step.bytes == 1) as(static_cast<uint8_t>(step.operand));
    if (step.bytes == 2) as(static_cast<uint16_t>(step.operand));
    if (step.bytes == 4) as(static_cast<uint32_t>(step.operand));
    if (step.bytes == 8) as(step.operand);
}

static __device__ inline void apply_staged(Staged::Step& step) {
    void* const word = reinterpret_cast<void*>(step.address);
    step.expected =
        step.bytes == sizeof(uint64_t)
            ? apply(step.op, word, step.operand, step.expected, cuda::memory_order_seq_cst)
            : apply(step.op, word, static_cast<uint32_t>(step.operand),
                    static_cast<uint32_t>(step.expected), cuda::memory_order_seq_cst);
}

// Every wait may come here, so it is written to need few registers.
static __device__ __attribute__((noinline)) inline void carry_out_batch(Group group) {
    using Kind = Staged::Step::Kind;
    for (unsigned first = 0; first != Staged::most_steps;) {
        Staged::Step* const run = state().staged->steps + first;
        if (run->kind == Kind::put_value) {
            for (unsigned i = group.rank(); i < run->run; i += group.size()) store_staged(run[i]);
        } else if (run->kind == Kind::atomic) {
            for (unsigned i = 0; i < run->run && group.leads(); ++i) apply_staged(run[i]);
        } else {
            char* const there = reinterpret_cast<char*>(run->address);
            char* const here = state().staged->data + run->operand;
            const bool puts = run->kind == Kind::put;
            group.copy(puts ? there : here, puts ? here : there, run->bytes);
        }
        // After the last sync, the leader gives up the batch.
        first += run->run;
        if (first == state().reserved->latest_batch.steps) first = Staged::most_steps;
        __threadfence_system();
        group.sync();
    }
    if (!group.leads()) return;
    store(&state().staged->done, state().reserved->latest_batch.number, cuda::memory_order_release);
    GpuWord<uint32_t>(state().reserved->staging_lock).store(0, cuda::memory_order_release);
}

// For a thread that may be polling a word in a loop of its own.
static __device__ inline void help_staging() {
    if (!state().native_atomics && try_take_batch(true)) carry_out_batch(Group::thread());
}

}  // namespace farside::kernel
