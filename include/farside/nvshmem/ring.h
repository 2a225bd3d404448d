// A kernel's end of the ring. frontends/cuda/proxy.cpp has the other.
#pragma once

#include "polling.h"

namespace farside::kernel {

// The proxy takes requests in the order of their numbers. It sees all that this thread did before.
static __device__ __attribute__((noinline)) inline void post(Request request) {
    const uint64_t number =
        GpuWord<uint64_t>(state().reserved->requests).fetch_add(1, cuda::memory_order_relaxed);
    const GpuWord<uint64_t> recently_taken(state().reserved->taken);
    if (number >= recently_taken.load(cuda::memory_order_acquire) + Ring::slot_count) {
        const SystemWord<uint64_t> taken(state().ring->taken);
        uint64_t seen = 0;
        wait_for(Group::thread(), [&] {
            seen = taken.load(cuda::memory_order_acquire);
            return number < seen + Ring::slot_count;
        });
        recently_taken.store(seen, cuda::memory_order_release);
    }
    Ring::Slot& slot = state().ring->slots[number % Ring::slot_count];
    slot.request = request;
    SystemWord<uint64_t>(slot.filled).store(number + 1, cuda::memory_order_release);
}

// A request whose end its thread must wait for.
enum class Question : uint64_t { none = UINT64_MAX };

// A thread gets its answer's place before its request's, so that it never holds up the ring while
// it waits for one.
static __device__ __attribute__((noinline)) inline Question post_question(Request request) {
    const uint64_t number =
        GpuWord<uint64_t>(state().reserved->questions).fetch_add(1, cuda::memory_order_relaxed);
    request.answer = static_cast<uint16_t>(number % Ring::answer_count);
    const GpuWord<uint64_t> uses(state().reserved->answer_uses[request.answer]);
    wait_for(Group::thread(),
             [&] { return uses.load(cuda::memory_order_acquire) == number / Ring::answer_count; });
    store(&state().ring->answers[request.answer].given, uint64_t{0}, cuda::memory_order_relaxed);
    post(request);
    return Question{number};
}

// Only the leader's question counts, and only the leader gets what it has fetched. It is a sync.
static __device__ __attribute__((noinline)) inline uint64_t await(Group group, Question question) {
    const auto number = static_cast<uint64_t>(question);
    const Ring::Answer& answer = state().ring->answers[number % Ring::answer_count];
    wait_for(group, [&] {
        return question == Question::none || load(&answer.given, cuda::memory_order_acquire) != 0;
    });
    if (question == Question::none || !group.leads()) return 0;
    const uint64_t value = answer.value;
    GpuWord<uint64_t>(state().reserved->answer_uses[number % Ring::answer_count])
        .store((number / Ring::answer_count) + 1, cuda::memory_order_release);
    return value;
}

// Waits until the request is done, and returns what it fetched.
static __device__ inline uint64_t ask(const Request& request) {
    return await(Group::thread(), post_question(request));
}

static __device__ inline Request request_for(Request::Kind kind, Place place = {}, size_t bytes = 0,
                                             uint64_t local = 0) {
    return {kind, Op::load, Request::unanswered, place.pe, place.offset, bytes, local};
}

}  // namespace farside::kernel
