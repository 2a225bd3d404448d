// A kernel's end of the ring. frontends/nvshmem/proxy/proxy.cpp has the other.
#pragma once

#include "polling.h"

namespace farside::kernel {

// Waits until the proxy has made room for one more request, and returns its number.
static __device__ __attribute__((noinline)) inline uint64_t reserve_slot() {
    const uint64_t number =
        GpuWord<uint64_t>(state().reserved->requests).fetch_add(1, cuda::memory_order_relaxed);
    const auto has_room = [&](uint64_t taken) { return number < taken + Ring::slot_count; };
    if (has_room(GpuWord<uint64_t>(state().reserved->taken).load(cuda::memory_order_acquire)))
        return number;
    wait_for(Group::thread(), [&] {
        const uint64_t taken = load(&state().ring->taken, cuda::memory_order_acquire);
        GpuWord<uint64_t>(state().reserved->taken).store(taken, cuda::memory_order_release);
        return has_room(taken);
    });
    return number;
}

// The proxy takes requests in the order of their numbers. It sees all that this thread did before.
static __device__ __attribute__((noinline)) inline void fill_slot(uint64_t number,
                                                                  const Request& request,
                                                                  uint16_t answer) {
    Ring::Slot& slot = state().ring->slots[number % Ring::slot_count];
    Request whole = request;
    whole.answer = answer;
    slot.request = whole;
    SystemWord<uint64_t>(slot.filled).store(number + 1, cuda::memory_order_release);
}

static __device__ inline void post(const Request& request) {
    fill_slot(reserve_slot(), request, Request::unanswered);
}

// A request whose end its thread must wait for.
enum class Question : uint64_t { none = UINT64_MAX };

static __device__ __attribute__((noinline)) inline Question reserve_answer() {
    const uint64_t number =
        GpuWord<uint64_t>(state().reserved->questions).fetch_add(1, cuda::memory_order_relaxed);
    wait_for(Group::thread(), [&] {
        return GpuWord<uint64_t>(state().reserved->answer_uses[number % Ring::answer_count])
                   .load(cuda::memory_order_acquire) == number / Ring::answer_count;
    });
    store(&state().ring->answers[number % Ring::answer_count].given, uint64_t{0},
          cuda::memory_order_relaxed);
    return Question{number};
}

static __device__ inline void release_answer(Question question) {
    const auto number = static_cast<uint64_t>(question);
    GpuWord<uint64_t>(state().reserved->answer_uses[number % Ring::answer_count])
        .store((number / Ring::answer_count) + 1, cuda::memory_order_release);
}

// A thread gets its answer's place before its request's, so that it never holds up the ring while
// it waits for one.
static __device__ inline Question post_question(const Request& request) {
    const Question question = reserve_answer();
    fill_slot(reserve_slot(), request,
              static_cast<uint16_t>(static_cast<uint64_t>(question) % Ring::answer_count));
    return question;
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
    release_answer(question);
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
