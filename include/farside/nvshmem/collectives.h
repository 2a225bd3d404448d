// A kernel's teams, barriers and exchanges. One group of threads on each member takes part.
#pragma once

#include "streams.h"
#include "transfers.h"

namespace farside::kernel {

static __device__ inline Team& team_of(const char* routine, nvshmem_team_t team) {
    Reserved& reserved = *ready(routine).reserved;
    if (team < 0 || team >= Reserved::most_teams || reserved.teams[team].size == 0)
        raise_alarm(routine, Alarm::Kind::bad_team, team);
    return reserved.teams[team];
}

static __device__ inline int pe_at(const Team& team, int64_t rank) {
    const int number = team.first + (static_cast<int>(rank % team.size) * team.stride);
    return team.listed ? state().lists[number] : number;
}

static __device__ inline int rank_in(const char* routine, nvshmem_team_t team) {
    return team == NVSHMEM_TEAM_INVALID ? -1 : team_of(routine, team).rank;
}

static __device__ inline int size_of(const char* routine, nvshmem_team_t team) {
    return team == NVSHMEM_TEAM_INVALID ? -1 : team_of(routine, team).size;
}

static __device__ inline int translate(const char* routine, nvshmem_team_t from, int rank,
                                       nvshmem_team_t to) {
    if (rank < 0 || rank >= size_of(routine, from) || to == NVSHMEM_TEAM_INVALID) return -1;
    const int pe = pe_at(team_of(routine, from), rank);
    const Team& other = team_of(routine, to);
    // Only a list needs searching.
    const int guess = other.listed ? 0 : (pe - other.first) / other.stride;
    const int end = other.listed ? other.size : guess + 1;
    for (int each = guess; each >= 0 && each < end && each < other.size; ++each) {
        if (pe_at(other, each) == pe) return each;
    }
    return -1;
}

// A dissemination barrier.
static __device__ __attribute__((noinline)) inline void meet(const char* routine, Group group,
                                                             Team& team) {
    const uint64_t sync = group.leads() ? ++team.syncs : 0;
    uint64_t* arrival = team.arrivals;
    for (int64_t distance = 1; distance < team.size; distance *= 2, ++arrival) {
        if (group.leads())
            give({place_of(arrival, pe_at(team, team.rank + distance)), Op::store, sync});
        wait_for_word(routine, group, [&] {
            const uint64_t seen = load(arrival, cuda::memory_order_acquire);
            if ((seen & ~Team::left) >= sync) return true;
            if ((seen & Team::left) == 0) return false;
            raise_alarm(routine, Alarm::Kind::deserted,
                        pe_at(team, team.rank - distance + team.size));
        });
    }
}

static __device__ inline int sync(const char* routine, Group group, nvshmem_team_t team,
                                  bool quiets) {
    quiets ? quiet(routine, group) : group.sync();
    meet(routine, group, team_of(routine, team));
    return 0;
}

// The part of a member's work that falls to one of the groups that share it.
struct Share {
    size_t index = 0;
    size_t groups = 1;

    // Narrows `bytes` to this part, which is whole `units`, and returns where that starts.
    __device__ size_t cut(size_t& bytes, size_t unit) const {
        const size_t each = (((bytes + unit - 1) / unit) + groups - 1) / groups * unit;
        const size_t start = least(each * index, bytes);
        bytes = least(each, bytes - start);
        return start;
    }
};

static __device__ inline void expect_root(const char* routine, nvshmem_team_t team, int root) {
    if (root < 0 || root >= team_of(routine, team).size)
        raise_alarm(routine, Alarm::Kind::bad_root, root);
}

// The middle of an exchange, which starts its gets. `bytes` is what a member reads from each.
static __device__ __attribute__((noinline)) inline void read_members(
    const char* routine, Group group, Share share, Collective kind, nvshmem_team_t handle,
    void* dest, const void* source, size_t bytes, int root) {
    const Team& team = team_of(routine, handle);
    const size_t total = bytes_of(bytes, static_cast<size_t>(team.size));
    expect_symmetric(routine, dest, kind == Collective::broadcast ? bytes : total);
    expect_symmetric(routine, source, kind == Collective::alltoall ? total : bytes);

    size_t length = bytes;
    const size_t start = share.cut(length, 256);
    char* const to = static_cast<char*>(dest) + start;
    const char* const from =
        static_cast<const char*>(source) + start +
        (kind == Collective::alltoall ? static_cast<size_t>(team.rank) * bytes : 0);
    if (kind == Collective::broadcast) {
        get(group, to, place_of(from, pe_at(team, root)), length, false);
        return;
    }
    // Each starts elsewhere, so that they do not all read from one member at once.
    for (int step = 0; step < team.size; ++step) {
        const int rank = (team.rank + step) % team.size;
        get(group, to + (static_cast<size_t>(rank) * bytes), place_of(from, pe_at(team, rank)),
            length, false);
    }
}

// Each member reads what it needs, between one sync that says the sources are ready and one that
// releases them.
static __device__ inline int exchange(const char* routine, Group group, Collective kind,
                                      nvshmem_team_t team, void* dest, const void* source,
                                      size_t bytes, int root) {
    expect_root(routine, team, root);
    sync(routine, group, team, false);
    read_members(routine, group, {}, kind, team, dest, source, bytes, root);
    return sync(routine, group, team, true);
}

}  // namespace farside::kernel
