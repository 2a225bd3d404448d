// A kernel's puts and gets, and their order.
#pragma once

#include "words.h"

namespace farside::kernel {

static __device__ inline size_t least(size_t one, size_t other) {
    return one < other ? one : other;
}

// A NIC or the proxy reads or writes the buffer, which is in global memory or the host's.
static __device__ inline Question hand_over(Request::Kind kind, Place remote, const void* buffer,
                                            size_t bytes, bool blocking,
                                            const Signal& signal = {}) {
    const bool puts = kind == Request::Kind::put;
    if (state().direct != nullptr && (puts || kind == Request::Kind::get)) {
        const Sent sent = try_transfer(puts, remote.pe, remote.offset, buffer, bytes);
        if (sent != Sent::nothing) {
            if (signal.op != Op::load) give_after(sent, signal);
            if (blocking) await(sent);
            return Question::none;
        }
    }
    Request request = request_for(kind, remote, bytes, reinterpret_cast<uintptr_t>(buffer));
    request.op = signal.op;
    request.signal = signal.word.offset;
    request.operand = signal.value;
    if (blocking) return post_question(request);
    post(request);
    return Question::none;
}

// A thread's part of a put that travels a value at a time. It is in memory, to save registers.
struct Values {  // NOLINT(*-member-init): it is an aggregate
    Place to;
    const char* from;
    size_t bytes;
    size_t next;
    size_t step;
    Sent sent = Sent::nothing;
};

static __device__ __attribute__((noinline)) inline void send_next(Values& values) {
    const size_t at = values.next;
    const size_t part = least(values.bytes - at, sizeof(uint64_t));
    uint64_t value = 0;
    memcpy(&value, values.from + at, part);
    values.next += values.step;
    values.sent = send_value(values.to.pe, values.to.offset + at, part, value);
}

// NICs and the proxy reach only global memory. Anything else travels a value at a time. One warp
// sends those, so that a signal has one queue to follow.
static __device__ __attribute__((noinline)) inline Question forward_put(
    Group group, Place to, const char* from, size_t bytes, const Signal& signal, bool blocking) {
    if (bytes > sizeof(uint64_t) && __isGlobal(from))
        return group.leads() ? hand_over(Request::Kind::put, to, from, bytes, blocking, signal)
                             : Question::none;
    constexpr size_t lanes = 32;
    Values values{to, from, bytes, group.rank() < lanes ? group.rank() * sizeof(uint64_t) : bytes,
                  least(group.size(), lanes) * sizeof(uint64_t)};
    while (values.next < values.bytes) send_next(values);
    if (signal.op == Op::load) return Question::none;
    group.sync();
    // In the proxy, values and atomics share batches, which keep their order.
    if (group.leads()) values.sent != Sent::nothing ? give_after(all_sent(), signal) : give(signal);
    return Question::none;
}

static __device__ __attribute__((noinline)) inline Question forward_get(Group group, char* to,
                                                                        Place from, size_t bytes,
                                                                        bool blocking) {
    if (bytes > (blocking ? sizeof(uint64_t) : 0) && __isGlobal(to))
        return group.leads() ? hand_over(Request::Kind::get, from, to, bytes, blocking)
                             : Question::none;
    for (size_t at = group.rank() * sizeof(uint64_t); at < bytes;
         at += group.size() * sizeof(uint64_t)) {
        const size_t part = least(bytes - at, sizeof(uint64_t));
        const uint64_t value = fetch_value(from.pe, from.offset + at, part);
        memcpy(to + at, &value, part);
    }
    return Question::none;
}

static __device__ inline void put(Group group, Place to, const void* from, size_t bytes,
                                  bool blocking, Signal signal = {}) {
    const auto* const source = static_cast<const char*>(from);
    group.sync();
    if (to.mapped == nullptr) {
        await(group, forward_put(group, to, source, bytes, signal, blocking));
        return;
    }
    group.copy(to.mapped, source, bytes);
    group.sync();
    if (signal.op != Op::load && group.leads()) give(signal);
}

static __device__ inline void get(Group group, void* to, Place from, size_t bytes, bool blocking) {
    auto* const dest = static_cast<char*>(to);
    group.sync();
    if (from.mapped == nullptr) {
        await(group, forward_get(group, dest, from, bytes, blocking));
        return;
    }
    group.copy(dest, from.mapped, bytes);
    group.sync();
}

static __device__ inline void put(const char* routine, Group group, void* dest, const void* source,
                                  size_t bytes, int pe, bool blocking) {
    put(group, locate(routine, dest, bytes, pe), source, bytes, blocking);
}

static __device__ inline void put_signal(const char* routine, Group group, void* dest,
                                         const void* source, size_t bytes, uint64_t* word,
                                         uint64_t value, int op, int pe, bool blocking) {
    put(group, locate(routine, dest, bytes, pe), source, bytes, blocking,
        signal_for(routine, word, value, op, pe));
}

static __device__ inline void get(const char* routine, Group group, void* dest, const void* source,
                                  size_t bytes, int pe, bool blocking) {
    get(group, dest, locate(routine, source, bytes, pe), bytes, blocking);
}

// On the direct path it leaves the proxy alone, unless that has had requests since the last time.
static __device__ __attribute__((noinline)) inline void quiet_both_paths(Group group) {
    const GpuWord<uint64_t> quieted(state().direct->quieted);
    Question question = Question::none;
    uint64_t requests = 0;
    if (group.leads()) {
        requests = GpuWord<uint64_t>(state().reserved->requests).load(cuda::memory_order_relaxed);
        if (requests > quieted.load(cuda::memory_order_acquire))
            question = post_question(request_for(Request::Kind::quiet));
        drain_queues();
        help_staging();
    }
    await(group, question);
    // The next request was our own, or came before that.
    if (question != Question::none) quieted.store(requests + 1, cuda::memory_order_release);
}

static __device__ __attribute__((noinline)) inline void quiet(const char* routine, Group group) {
    group.sync();
    if (group.leads()) __threadfence_system();
    if (ready(routine).maps_all) {
        group.sync();
    } else if (state().direct != nullptr) {
        quiet_both_paths(group);
    } else {
        await(group,
              group.leads() ? post_question(request_for(Request::Kind::quiet)) : Question::none);
    }
}

static __device__ inline void fence(const char* routine) {
    __threadfence_system();
    if (ready(routine).maps_all) return;
    // The queues keep no order, among themselves or with the proxy.
    state().direct != nullptr ? quiet_both_paths(Group::thread())
                              : post(request_for(Request::Kind::fence));
}

// The first of the elements that are that many apart.
static __device__ inline Place locate_strided(const char* routine, const void* first,
                                              const Strided& shape, bool puts, int pe) {
    if (!shape.is_valid())
        raise_alarm(routine, Alarm::Kind::bad_stride,
                    shape.dest_stride < 1 ? shape.dest_stride : shape.source_stride);
    return locate(routine, first, shape.span_of(puts ? shape.dest_stride : shape.source_stride),
                  pe);
}

// Calls move(local offset, remote place) for this thread's share of the elements.
template <typename Move>
static __device__ inline void for_each_element(Group group, const Strided& shape, bool puts,
                                               Place remote, Move move) {
    const auto near_step =
        static_cast<size_t>(puts ? shape.source_stride : shape.dest_stride) * shape.element;
    const auto far_step =
        static_cast<size_t>(puts ? shape.dest_stride : shape.source_stride) * shape.element;
    for (size_t i = group.rank(); i < shape.count; i += group.size()) {
        char* const mapped = remote.mapped == nullptr ? nullptr : remote.mapped + (i * far_step);
        move(i * near_step, Place{mapped, remote.pe, remote.offset + (i * far_step)});
    }
}

static __device__ __attribute__((noinline)) inline void put_strided(const char* routine,
                                                                    Group group, void* dest,
                                                                    const void* source,
                                                                    Strided shape, int pe) {
    const Place first = locate_strided(routine, dest, shape, true, pe);
    group.sync();
    for_each_element(group, shape, true, first, [&](size_t offset, Place to) {
        put(Group::thread(), to, static_cast<const char*>(source) + offset, shape.element, true);
    });
    group.sync();
}

static __device__ __attribute__((noinline)) inline void get_strided(const char* routine,
                                                                    Group group, void* dest,
                                                                    const void* source,
                                                                    Strided shape, int pe) {
    const Place first = locate_strided(routine, source, shape, false, pe);
    group.sync();
    for_each_element(group, shape, false, first, [&](size_t offset, Place from) {
        get(Group::thread(), static_cast<char*>(dest) + offset, from, shape.element, false);
    });
    first.mapped == nullptr ? quiet(routine, group) : group.sync();
}

}  // namespace farside::kernel
