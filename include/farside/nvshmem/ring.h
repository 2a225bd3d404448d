// A kernel's end of the ring. frontends/cuda/proxy.cpp has the other.
#pragma once

#include "checks.h"

namespace farside::kernel {

// The proxy takes requests in the order of their numbers. It sees all that this thread did before.
static __device__ __attribute__((noinline)) inline void post(Request request) {
    const uint64_t number =
        GpuWord<uint64_t>(state.reserved->requests).fetch_add(1, cuda::memory_order_relaxed);
    const GpuWord<uint64_t> recently_taken(state.reserved->taken);
    if (number >= recently_taken.load(cuda::memory_order_acquire) + Ring::slot_count) {
        const SystemWord<uint64_t> taken(state.ring->taken);
        uint64_t seen = 0;
        while (number >= (seen = taken.load(cuda::memory_order_acquire)) + Ring::slot_count)
            pause();
        recently_taken.store(seen, cuda::memory_order_release);
    }
    Ring::Slot& slot = state.ring->slots[number % Ring::slot_count];
    slot.request = request;
    SystemWord<uint64_t>(slot.filled).store(number + 1, cuda::memory_order_release);
}

// Waits until the request is done, and returns what it fetched. A thread gets its answer's place
// before its request's, so that it never holds up the ring while it waits for one.
static __device__ __attribute__((noinline)) inline uint64_t ask(Request request) {
    const uint64_t number =
        GpuWord<uint64_t>(state.reserved->questions).fetch_add(1, cuda::memory_order_relaxed);
    request.answer = static_cast<uint16_t>(number % Ring::answer_count);
    const GpuWord<uint64_t> uses(state.reserved->answer_uses[request.answer]);
    const uint64_t earlier_uses = number / Ring::answer_count;
    while (uses.load(cuda::memory_order_acquire) != earlier_uses) pause();

    Ring::Answer& answer = state.ring->answers[request.answer];
    const SystemWord<uint64_t> given(answer.given);
    given.store(0, cuda::memory_order_relaxed);
    post(request);
    while (given.load(cuda::memory_order_acquire) == 0) pause();
    const uint64_t value = answer.value;
    uses.store(earlier_uses + 1, cuda::memory_order_release);
    return value;
}

static __device__ inline Request request_for(Request::Kind kind, Place place = {}, size_t bytes = 0,
                                             uint64_t local = 0) {
    return {kind, Op::load, Request::unanswered, place.pe, place.offset, bytes, local};
}

}  // namespace farside::kernel
