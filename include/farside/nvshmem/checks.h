// A kernel's arguments, and how it has the host end the job.
#pragma once

#include <cassert>

#include "module.h"
#include "threads.h"

namespace farside::kernel {

// There is no host to tell, so this fails the kernel.
[[noreturn]] static __device__ __attribute__((noinline)) inline void refuse_uninitialised(
    const char* routine) {
    static __device__ uint32_t refusals;
    if (GpuWord<uint32_t>(refusals).exchange(1) == 0) {
        __assert_fail("farside: a kernel needs nvshmem_init, and then a GPU and an nvshmem_malloc",
                      __FILE__, __LINE__, routine);
    }
    for (;;) pause();
}

static __device__ inline const State& ready(const char* routine) {
    if (state().pes == 0) refuse_uninitialised(routine);
    return state();
}

// The first thread to get here is heard. All wait for the end, so that nothing else goes wrong.
[[noreturn]] static __device__ __attribute__((noinline)) inline void raise_alarm(
    const char* routine, Alarm::Kind kind, int64_t value, size_t bytes = 0) {
    if (GpuWord<uint32_t>(ready(routine).reserved->alarms).exchange(1) == 0) {
        Alarm& alarm = state().ring->alarm;
        alarm.value = value;
        alarm.bytes = bytes;
        for (size_t i = 0; i + 1 < sizeof alarm.routine && routine[i] != 0; ++i)
            alarm.routine[i] = routine[i];
        SystemWord<uint32_t>(alarm.kind)
            .store(static_cast<uint32_t>(kind), cuda::memory_order_release);
    }
    for (;;) pause();
}

// An object on one PE, already checked.
struct Place {
    char* mapped;  // null if only the proxy reaches it
    int pe;
    size_t offset;
};

static __device__ inline size_t offset_of(const void* address) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(state().heap);
}

static __device__ inline Place place_of(const void* address, int pe) {
    char* const heap = state().heaps[pe];
    return {heap == nullptr ? nullptr : heap + offset_of(address), pe, offset_of(address)};
}

static __device__ inline bool is_pe(int pe) {
    return static_cast<unsigned>(pe) < static_cast<unsigned>(state().pes);
}

// An empty range is valid anywhere.
static __device__ inline void expect_symmetric(const char* routine, const void* address,
                                               size_t bytes) {
    const size_t offset = offset_of(address);
    if (bytes != 0 && (offset >= state().heap_bytes || bytes > state().heap_bytes - offset))
        raise_alarm(routine, Alarm::Kind::bad_address, reinterpret_cast<intptr_t>(address), bytes);
}

static __device__ inline Place locate(const char* routine, const void* address, size_t bytes,
                                      int pe) {
    if (!is_pe(pe)) raise_alarm(routine, Alarm::Kind::bad_pe, pe);
    expect_symmetric(routine, address, bytes);
    return place_of(address, pe);
}

template <typename T>
static __device__ inline Place locate_word(const char* routine, const T* word, int pe) {
    const Place place = locate(routine, word, sizeof(T), pe);
    if (place.offset % sizeof(T) != 0)
        raise_alarm(routine, Alarm::Kind::misaligned, reinterpret_cast<intptr_t>(word), sizeof(T));
    return place;
}

// A query, so what is out of range is an answer and not an error.
static __device__ inline void* pointer(const char* routine, const void* address, int pe) {
    const bool valid = offset_of(address) < ready(routine).heap_bytes && is_pe(pe);
    return valid ? place_of(address, pe).mapped : nullptr;
}

}  // namespace farside::kernel
