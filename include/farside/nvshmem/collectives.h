// A kernel's teams and collectives. One group of threads on each member takes part.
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
    return team.of_neighbours ? state.neighbours[number] : number;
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
    // Only a short list needs searching.
    const int guess = other.of_neighbours ? 0 : (pe - other.first) / other.stride;
    const int end = other.of_neighbours ? other.size : guess + 1;
    for (int each = guess; each >= 0 && each < end && each < other.size; ++each) {
        if (pe_at(other, each) == pe) return each;
    }
    return -1;
}

// A dissemination barrier.
static __device__ __attribute__((noinline)) inline void meet(const char* routine, Team& team) {
    const uint64_t sync = ++team.syncs;
    uint64_t* arrival = team.arrivals;
    for (int64_t distance = 1; distance < team.size; distance *= 2, ++arrival) {
        give({place_of(arrival, pe_at(team, team.rank + distance)), Op::store, sync});
        for (uint64_t seen = 0;
             ((seen = load(arrival, cuda::memory_order_acquire)) & ~Team::left) < sync; pause()) {
            if ((seen & Team::left) == 0) continue;
            raise_alarm(routine, Alarm::Kind::deserted,
                        pe_at(team, team.rank - distance + team.size));
        }
    }
}

static __device__ inline int sync(const char* routine, Group group, nvshmem_team_t team,
                                  bool quiets) {
    if (quiets) quiet(routine, group);
    group.sync();
    if (group.leads()) meet(routine, team_of(routine, team));
    group.sync();
    return 0;
}

// Each member reads what it needs, between one sync that says the sources are ready and one that
// releases them. `bytes` is what it reads from each.
static __device__ __attribute__((noinline)) inline int exchange(const char* routine, Group group,
                                                                Collective kind,
                                                                nvshmem_team_t handle, void* dest,
                                                                const void* source, size_t bytes,
                                                                int root) {
    const Team& team = team_of(routine, handle);
    if (root < 0 || root >= team.size) raise_alarm(routine, Alarm::Kind::bad_root, root);
    const size_t total = bytes_of(bytes, static_cast<size_t>(team.size));
    expect_symmetric(routine, dest, kind == Collective::broadcast ? bytes : total);
    expect_symmetric(routine, source, kind == Collective::alltoall ? total : bytes);
    const char* const mine =
        static_cast<const char*>(source) +
        (kind == Collective::alltoall ? static_cast<size_t>(team.rank) * bytes : 0);

    sync(routine, group, handle, false);
    if (kind == Collective::broadcast) {
        get(group, dest, place_of(source, pe_at(team, root)), bytes, false);
    } else {
        // Each starts elsewhere, so that they do not all read from one member at once.
        for (int step = 0; step < team.size; ++step) {
            const int rank = (team.rank + step) % team.size;
            get(group, static_cast<char*>(dest) + (static_cast<size_t>(rank) * bytes),
                place_of(mine, pe_at(team, rank)), bytes, false);
        }
    }
    return sync(routine, group, handle, true);
}

// Integers wrap.
template <typename T>
static __device__ inline T combine(Reduction op, T left, T right) {
    if (op == Reduction::max) return left < right ? right : left;
    if (op == Reduction::min) return right < left ? right : left;
    if constexpr (std::is_floating_point_v<T>) {
        return op == Reduction::sum ? left + right : left * right;
    } else {
        // Unsigned and wide, so that they wrap.
        const unsigned long long one{same_bits<Bits<T>>(left)};
        const unsigned long long other{same_bits<Bits<T>>(right)};
        switch (op) {
            case Reduction::sum:
                return static_cast<T>(one + other);
            case Reduction::prod:
                return static_cast<T>(one * other);
            case Reduction::bit_and:
                return static_cast<T>(one & other);
            case Reduction::bit_or:
                return static_cast<T>(one | other);
            default:
                return static_cast<T>(one ^ other);
        }
    }
}

// One member's part in a reduction. Its steps are functions of their own, and keep what they share
// here in memory, so that a kernel has registers enough for a block of 1024 threads.
struct Slice {
    const char* routine;
    Group group;
    nvshmem_team_t handle;
    char* dest;
    const char* source;
    size_t bytes;     // that are left
    size_t tile = 0;  // how many of those are being combined
    int first = 0;    // of the members whose operands have been fetched
    int fetched = 0;

    __device__ const Team& team() const { return state.reserved->teams[handle]; }
    __device__ Reserved::Tiles& tiles() const { return state.reserved->tiles[handle]; }
};

// Fetches a tile from as many more members as there is room for. False if none is left.
static __device__ __attribute__((noinline)) inline bool gather(Slice& slice) {
    slice.first += slice.fetched;
    slice.fetched = 0;
    if (slice.first == slice.team().size) return false;
    for (size_t used = 0; used + slice.tile <= Reserved::tile_bytes &&
                          slice.first + slice.fetched < slice.team().size;
         used += slice.tile, ++slice.fetched) {
        get(slice.group, slice.tiles().operands + used,
            place_of(slice.source, pe_at(slice.team(), slice.first + slice.fetched)), slice.tile,
            false);
    }
    quiet(slice.routine, slice.group);
    return true;
}

template <typename T>
static __device__ __attribute__((noinline)) void fold(const Slice& slice, Reduction op) {
    auto* const result = reinterpret_cast<T*>(slice.tiles().result);
    const auto* const operands = reinterpret_cast<const T*>(slice.tiles().operands);
    const auto length = static_cast<unsigned>(slice.tile / sizeof(T));
    for (unsigned i = slice.group.rank(); i < length; i += slice.group.size()) {
        T value = slice.first == 0 ? operands[i] : combine(op, result[i], operands[i]);
        for (unsigned member = 1; member < static_cast<unsigned>(slice.fetched); ++member)
            value = combine(op, value, operands[(member * length) + i]);
        result[i] = value;
    }
}

// Writes the tile to every member, and moves on.
static __device__ __attribute__((noinline)) inline void spread(Slice& slice) {
    for (int step = 0; step < slice.team().size; ++step) {
        put(slice.group, place_of(slice.dest, pe_at(slice.team(), slice.team().rank + step)),
            slice.tiles().result, slice.tile, false);
    }
    quiet(slice.routine, slice.group);
    slice.dest += slice.tile;
    slice.source += slice.tile;
    slice.bytes -= slice.tile;
    slice.first = 0;
}

// Given the whole, it narrows it to this member's part, and waits for the others.
static __device__ __attribute__((noinline)) inline void begin(Slice& slice, size_t element) {
    const Team& team = team_of(slice.routine, slice.handle);
    expect_symmetric(slice.routine, slice.dest, slice.bytes);
    expect_symmetric(slice.routine, slice.source, slice.bytes);
    const auto members = static_cast<size_t>(team.size);
    const size_t each = ((slice.bytes / element) + members - 1) / members * element;
    const size_t start = least(each * static_cast<size_t>(team.rank), slice.bytes);
    slice.dest += start;
    slice.source += start;
    slice.bytes = least(each, slice.bytes - start);
    sync(slice.routine, slice.group, slice.handle, false);
}

// Each member combines one slice from all sources, in the order of their ranks, and writes it to
// all destinations. So all get the same bits, and the destination may be the source.
template <typename T>
static __device__ inline int reduce(const char* routine, Group group, Reduction op,
                                    nvshmem_team_t team, T* dest, const T* source, size_t count) {
    Slice slice{routine,
                group,
                team,
                reinterpret_cast<char*>(dest),
                reinterpret_cast<const char*>(source),
                bytes_of(count, sizeof(T))};
    for (begin(slice, sizeof(T)); slice.bytes != 0; spread(slice)) {
        slice.tile = least(slice.bytes, Reserved::tile_bytes);
        while (gather(slice)) fold<T>(slice, op);
    }
    return sync(slice.routine, slice.group, slice.handle, false);
}

}  // namespace farside::kernel
