// A kernel's puts and gets, and their order.
#pragma once

#include "words.h"

namespace farside::kernel {

static __device__ inline size_t least(size_t one, size_t other) {
    return one < other ? one : other;
}

// The proxy reads or writes the buffer, which is in global memory or the host's.
static __device__ inline void hand_over(Request::Kind kind, Place remote, const void* buffer,
                                        size_t bytes, bool blocking, const Signal& signal = {}) {
    Request request = request_for(kind, remote, bytes, reinterpret_cast<uintptr_t>(buffer));
    request.op = signal.op;
    request.signal = signal.word.offset;
    request.operand = signal.value;
    if (blocking) {
        ask(request);
    } else {
        post(request);
    }
}

// The proxy reaches only global memory. Anything else travels in the ring, a value at a time.
static __device__ __attribute__((noinline)) inline void forward_put(Place to, const char* from,
                                                                    size_t bytes, Signal signal,
                                                                    bool blocking) {
    if (bytes > sizeof(uint64_t) && __isGlobal(from)) {
        hand_over(Request::Kind::put, to, from, bytes, blocking, signal);
        return;
    }
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t)) {
        Request request =
            request_for(Request::Kind::put_value, to, least(bytes - done, sizeof(uint64_t)));
        request.offset += done;
        memcpy(&request.local, from + done, request.bytes);
        post(request);
    }
    // Values and atomics share batches, which keep their order.
    if (signal.op != Op::load) give(signal);
}

static __device__ __attribute__((noinline)) inline void forward_get(char* to, Place from,
                                                                    size_t bytes, bool blocking) {
    if (bytes > (blocking ? sizeof(uint64_t) : 0) && __isGlobal(to)) {
        hand_over(Request::Kind::get, from, to, bytes, blocking);
        return;
    }
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t)) {
        Request request =
            request_for(Request::Kind::get_value, from, least(bytes - done, sizeof(uint64_t)));
        request.offset += done;
        const uint64_t value = ask(request);
        memcpy(to + done, &value, request.bytes);
    }
}

static __device__ inline void put(Group group, Place to, const void* from, size_t bytes,
                                  bool blocking, Signal signal = {}) {
    group.sync();
    if (to.mapped != nullptr) {
        group.copy(to.mapped, static_cast<const char*>(from), bytes);
    } else if (group.leads()) {
        forward_put(to, static_cast<const char*>(from), bytes, signal, blocking);
    }
    group.sync();
    if (to.mapped != nullptr && signal.op != Op::load && group.leads()) give(signal);
}

static __device__ inline void get(Group group, void* to, Place from, size_t bytes, bool blocking) {
    group.sync();
    if (from.mapped != nullptr) {
        group.copy(static_cast<char*>(to), from.mapped, bytes);
    } else if (group.leads()) {
        forward_get(static_cast<char*>(to), from, bytes, blocking);
    }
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

static __device__ inline void fence(const char* routine) {
    __threadfence_system();
    if (!ready(routine).maps_all) post(request_for(Request::Kind::fence));
}

static __device__ inline void quiet(const char* routine, Group group) {
    group.sync();
    if (group.leads()) {
        __threadfence_system();
        if (!ready(routine).maps_all) ask(request_for(Request::Kind::quiet));
    }
    group.sync();
}

}  // namespace farside::kernel
