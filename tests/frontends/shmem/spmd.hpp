#pragma once

// Every PE runs every test. main.cpp puts a barrier around each, and ends the job at a failure.

#include <gtest/gtest.h>
#include <shmem.h>

#include <cstddef>
#include <span>
#include <vector>

inline int me() { return shmem_my_pe(); }
inline int pes() { return shmem_n_pes(); }
inline int next() { return (me() + 1) % pes(); }
inline int previous() { return (me() + pes() - 1) % pes(); }
inline bool is_mapped(int pe) {
    return shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
}
inline std::size_t as_size(int value) { return static_cast<std::size_t>(value); }

// Zeroed memory on the symmetric heap.
template <typename T>
class Symmetric : public std::span<T> {
  public:
    explicit Symmetric(std::size_t count = 1)
        : std::span<T>(static_cast<T*>(shmem_calloc(count, sizeof(T))), count) {}
    Symmetric(const Symmetric&) = delete;
    Symmetric& operator=(const Symmetric&) = delete;
    ~Symmetric() { shmem_free(this->data()); }

    operator T*() const { return this->data(); }  // NOLINT(*-explicit-*)
    using std::span<T>::operator[];
    T& value() const { return this->front(); }
};

// Differs from PE to PE and from index to index, and is never 0.
inline long stamp(int pe, std::size_t index) {
    return (pe * 1'000'003L) + static_cast<long>(index) + 1;
}

inline void fill_with_stamps(std::span<long> values) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = stamp(me(), i);
}

// Expects values[i] == expected(i), and reports only the first that differs.
template <typename Values, typename Expected>
void expect_each(const Values& values, Expected expected) {
    for (std::size_t i = 0; i < values.size(); ++i) {
        ASSERT_EQ(values[i], expected(i)) << "at index " << i << " of " << values.size();
    }
}

// A team for the length of a scope.
class Split {
  public:
    Split(shmem_team_t parent, int start, int stride, int size) {
        EXPECT_EQ(shmem_team_split_strided(parent, start, stride, size, nullptr, 0, &team_), 0);
    }
    Split(const Split&) = delete;
    Split& operator=(const Split&) = delete;
    ~Split() { shmem_team_destroy(team_); }

    operator shmem_team_t() const { return team_; }  // NOLINT(*-explicit-*)
    bool includes_me() const { return team_ != SHMEM_TEAM_INVALID; }

  private:
    shmem_team_t team_ = SHMEM_TEAM_INVALID;
};

// Every second PE, from the last one down.
inline Split reversed_half() { return {SHMEM_TEAM_WORLD, pes() - 1, -2, (pes() + 1) / 2}; }
