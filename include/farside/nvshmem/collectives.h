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

// `rank` is less than twice the size.
static __device__ inline int pe_at(const Team& team, int64_t rank) {
    const int number =
        team.first + (static_cast<int>(rank < team.size ? rank : rank - team.size) * team.stride);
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

// In a round of a dissemination barrier, a member tells the one that is 2^round ahead.
static __device__ inline Place arrival_at_partner(nvshmem_team_t handle, int round) {
    const Team& team = state().reserved->teams[handle];
    return place_of(team.arrivals + round, pe_at(team, team.rank + (int64_t{1} << round)));
}

// False if that member is not mapped.
static __device__ __attribute__((noinline)) inline bool try_store_arrival(nvshmem_team_t handle,
                                                                          int round) {
    auto* const word = reinterpret_cast<uint64_t*>(arrival_at_partner(handle, round).mapped);
    if (word != nullptr)
        store(word, state().reserved->teams[handle].syncs, cuda::memory_order_release);
    return word != nullptr;
}

static __device__ __attribute__((noinline)) inline void post_arrival(uint64_t slot,
                                                                     nvshmem_team_t handle,
                                                                     int round) {
    Request request =
        request_for(Request::Kind::atomic, arrival_at_partner(handle, round), sizeof(uint64_t));
    request.op = Op::store;
    request.operand = state().reserved->teams[handle].syncs;
    fill_slot(slot, request, Request::unanswered);
}

static __device__ __attribute__((noinline)) inline bool has_arrived(const char* routine,
                                                                    nvshmem_team_t handle,
                                                                    int round) {
    const Team& team = state().reserved->teams[handle];
    const uint64_t seen = load(team.arrivals + round, cuda::memory_order_acquire);
    if ((seen & ~Team::left) >= team.syncs) return true;
    if ((seen & Team::left) == 0) return false;
    raise_alarm(routine, Alarm::Kind::deserted,
                pe_at(team, team.rank - (int64_t{1} << round) + team.size));
}

static __device__ __attribute__((noinline)) inline void meet(const char* routine, Group group,
                                                             nvshmem_team_t team) {
    if (group.leads()) ++team_of(routine, team).syncs;
    for (int round = 0; int64_t{1} << round < team_of(routine, team).size; ++round) {
        if (group.leads() && !try_store_arrival(team, round))
            post_arrival(reserve_slot(), team, round);
        wait_for_word(routine, group, [&] { return has_arrived(routine, team, round); });
    }
}

static __device__ inline int sync(const char* routine, Group group, nvshmem_team_t team,
                                  bool quiets) {
    quiets ? quiet(routine, group) : group.sync();
    meet(routine, group, team);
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

// The steps of a collective are functions of their own, and keep what they share in memory, so that
// a kernel has registers enough for a block of 1024 threads.

// Starts a put or a get whose local side is in the heap too. It is a sync.
static __device__ inline void start_copy(Group group, Request::Kind kind, char* local, Place remote,
                                         size_t bytes) {
    const bool puts = kind == Request::Kind::put;
    if (remote.mapped != nullptr) {
        group.copy(puts ? remote.mapped : local, puts ? local : remote.mapped, bytes);
    } else if (group.leads() && bytes != 0) {
        hand_over(kind, remote, local, bytes, false);
    }
    group.sync();
}

struct Exchange {  // NOLINT(*-member-init): it is an aggregate
    const char* routine;
    Group group;
    Collective kind;
    nvshmem_team_t handle;
    char* dest;
    const char* source;
    size_t bytes;  // that a member reads from each
    int root;
    size_t length = 0;  // of those, this group's share
    int step = 0;

    __device__ const Team& team() const { return state().reserved->teams[handle]; }
};

// Given the routine's arguments, it leaves this group's part.
static __device__ __attribute__((noinline)) inline void narrow(Exchange& exchange, Share share) {
    Exchange& x = exchange;
    const Team& team = team_of(x.routine, x.handle);
    if (x.root < 0 || x.root >= team.size) raise_alarm(x.routine, Alarm::Kind::bad_root, x.root);
    const size_t total = bytes_of(x.bytes, static_cast<size_t>(team.size));
    expect_symmetric(x.routine, x.dest, x.kind == Collective::broadcast ? x.bytes : total);
    expect_symmetric(x.routine, x.source, x.kind == Collective::alltoall ? total : x.bytes);
    x.length = x.bytes;
    const size_t start = share.cut(x.length, 256);
    x.dest += start;
    x.source += start;
    if (x.kind == Collective::alltoall) x.source += static_cast<size_t>(team.rank) * x.bytes;
}

// Starts the get from one more member. False if none is left.
static __device__ __attribute__((noinline)) inline bool read_next(Exchange& exchange) {
    Exchange& x = exchange;
    const bool has_root = x.kind == Collective::broadcast;
    if (x.step == (has_root ? 1 : x.team().size)) return false;
    // Each starts elsewhere, so that they do not all read from one member at once.
    const int rank = has_root ? x.root : (x.team().rank + x.step) % x.team().size;
    ++x.step;
    start_copy(x.group, Request::Kind::get,
               x.dest + (has_root ? 0 : static_cast<size_t>(rank) * x.bytes),
               place_of(x.source, pe_at(x.team(), rank)), x.length);
    return true;
}

static __device__ inline void read_members(Exchange& exchange) {
    while (read_next(exchange)) continue;  // NOLINT(*-redundant-control-flow)
}

// Each member reads what it needs, between one sync that says the sources are ready and one that
// releases them.
static __device__ inline int exchange(const char* routine, Group group, Collective kind,
                                      nvshmem_team_t team, void* dest, const void* source,
                                      size_t bytes, int root) {
    Exchange whole{
        routine, group, kind, team, static_cast<char*>(dest), static_cast<const char*>(source),
        bytes,   root};
    narrow(whole, {});
    sync(whole.routine, whole.group, whole.handle, false);
    read_members(whole);
    return sync(whole.routine, whole.group, whole.handle, true);
}

}  // namespace farside::kernel
