// A kernel's waits and tests, on this PE's words.
#pragma once

#include "polling.h"

namespace farside::kernel {

template <typename T>
static __device__ inline bool holds(const char* routine, T left, int comparison, T right) {
    switch (comparison) {
        case NVSHMEM_CMP_EQ:
            return left == right;
        case NVSHMEM_CMP_NE:
            return left != right;
        case NVSHMEM_CMP_GT:
            return left > right;
        case NVSHMEM_CMP_LE:
            return left <= right;
        case NVSHMEM_CMP_LT:
            return left < right;
        case NVSHMEM_CMP_GE:
            return left >= right;
        default:
            raise_alarm(routine, Alarm::Kind::bad_comparison, comparison);
    }
}

// Some of this PE's words, and what to expect of them.
template <typename T>
struct Watch {
    const char* routine;
    const T* words;
    size_t count;
    const int* ignored;  // by word; it may be null
    int comparison;
    T value;
    const T* values;  // by word; if it is null, `value` is for all

    __device__ bool counts(size_t i) const { return ignored == nullptr || ignored[i] == 0; }
};

template <typename T>
static __device__ inline Watch<T> watch(const char* routine, const T* words, size_t count,
                                        const int* ignored, int comparison, T value,
                                        const T* values = nullptr) {
    expect_symmetric(routine, words, bytes_of(count, sizeof(T)));
    return {routine, words, count, ignored, comparison, value, values};
}

template <typename T>
static __device__ inline bool is_met(const Watch<T>& watch, size_t i) {
    return holds(watch.routine, load(watch.words + i, cuda::memory_order_acquire), watch.comparison,
                 watch.values == nullptr ? watch.value : watch.values[i]);
}

// Waits until done(), or else only asks it.
template <typename Done>
static __device__ inline bool wait_or_test(const char* routine, Group group, bool waits,
                                           Done done) {
    if (waits) {
        wait_for_word(routine, group, done);
        return true;
    }
    if (done()) return true;
    help_staging();
    return false;
}

// Returns the value that met it.
template <typename T>
static __device__ inline T wait_until(const char* routine, const T* word, int comparison, T value) {
    expect_symmetric(routine, word, sizeof(T));
    T seen{};
    wait_for_word(routine, Group::thread(), [&] {
        seen = load(word, cuda::memory_order_acquire);
        return holds(routine, seen, comparison, value);
    });
    return seen;
}

static __device__ inline uint64_t fetch_signal(const char* routine, const uint64_t* word) {
    expect_symmetric(routine, word, sizeof *word);
    help_staging();
    return load(word, cuda::memory_order_acquire);
}

template <typename T>
static __device__ inline bool all_are_met(const Watch<T>& watch, bool waits,
                                          Group group = Group::thread()) {
    size_t next = 0;
    return wait_or_test(watch.routine, group, waits, [&] {
        while (next < watch.count && (!watch.counts(next) || is_met(watch, next))) ++next;
        return next == watch.count;
    });
}

// Lists up to `most` words that meet it, and returns how many.
template <typename T>
static __device__ inline size_t find_met(const Watch<T>& watch, size_t* indices, size_t most,
                                         bool waits) {
    size_t found = 0;
    wait_or_test(watch.routine, Group::thread(), waits, [&] {
        bool any_counts = false;
        for (size_t i = 0; i < watch.count && found < most; ++i) {
            if (!watch.counts(i)) continue;
            any_counts = true;
            if (is_met(watch, i)) indices[found++] = i;
        }
        return found != 0 || !any_counts;
    });
    return found;
}

// SIZE_MAX if there is none.
template <typename T>
static __device__ inline size_t first_met(const Watch<T>& watch, bool waits) {
    size_t index = SIZE_MAX;
    find_met(watch, &index, 1, waits);
    return index;
}

}  // namespace farside::kernel
