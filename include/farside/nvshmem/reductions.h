// A kernel's reductions.
#pragma once

#include "collectives.h"

namespace farside::kernel {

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

// Each step rounds, as the types' own operators do. Programs may have switched those off.
static __device__ inline __half combine(Reduction op, __half left, __half right) {
    return __float2half(combine(op, __half2float(left), __half2float(right)));
}
static __device__ inline __nv_bfloat16 combine(Reduction op, __nv_bfloat16 left,
                                               __nv_bfloat16 right) {
    return __float2bfloat16(combine(op, __bfloat162float(left), __bfloat162float(right)));
}

// The greater value, with its location. Of two equal ones, that of the lower rank stays.
static __device__ inline double2 combine(Reduction /*max*/, double2 left, double2 right) {
    return left.x < right.x ? right : left;
}

// One member's part in a reduction. Its steps are functions of their own, and keep what they share
// here in memory, so that a kernel has registers enough for a block of 1024 threads.
struct Slice {
    const char* routine;
    Group group;
    nvshmem_team_t handle;
    char* dest;
    const char* source;
    size_t bytes;  // that are left
    Result result;
    Reserved::Tiles* tiles;
    size_t tile = 0;  // how many of those are being combined
    int first = 0;    // of the members whose operands have been fetched
    int fetched = 0;

    __device__ const Team& team() const { return state().reserved->teams[handle]; }
};

// Fetches a tile from as many more members as there is room for. False if none is left.
static __device__ __attribute__((noinline)) inline bool gather(Slice& slice) {
    slice.first += slice.fetched;
    slice.fetched = 0;
    if (slice.first == slice.team().size) return false;
    for (size_t used = 0; used + slice.tile <= Reserved::tile_bytes &&
                          slice.first + slice.fetched < slice.team().size;
         used += slice.tile, ++slice.fetched) {
        get(slice.group, slice.tiles->operands + used,
            place_of(slice.source, pe_at(slice.team(), slice.first + slice.fetched)), slice.tile,
            false);
    }
    quiet(slice.routine, slice.group);
    return true;
}

template <typename T>
static __device__ __attribute__((noinline)) void fold(const Slice& slice, Reduction op) {
    auto* const result = reinterpret_cast<T*>(slice.tiles->result);
    const auto* const operands = reinterpret_cast<const T*>(slice.tiles->operands);
    const auto length = static_cast<unsigned>(slice.tile / sizeof(T));
    for (unsigned i = slice.group.rank(); i < length; i += slice.group.size()) {
        T value = slice.first == 0 ? operands[i] : combine(op, result[i], operands[i]);
        for (unsigned member = 1; member < static_cast<unsigned>(slice.fetched); ++member)
            value = combine(op, value, operands[(member * length) + i]);
        result[i] = value;
    }
}

// Writes the tile to every member that gets it, and moves on.
static __device__ __attribute__((noinline)) inline void spread(Slice& slice) {
    const int members = slice.result == Result::whole ? slice.team().size : 1;
    for (int step = 0; step < members; ++step) {
        put(slice.group, place_of(slice.dest, pe_at(slice.team(), slice.team().rank + step)),
            slice.tiles->result, slice.tile, false);
    }
    if (members > 1) quiet(slice.routine, slice.group);
    slice.dest += slice.tile;
    slice.source += slice.tile;
    slice.bytes -= slice.tile;
    slice.first = 0;
}

// Given the routine's arguments, it leaves this group's part.
static __device__ __attribute__((noinline)) inline void narrow(Slice& slice, Share share) {
    constexpr size_t unit = 16;  // whole elements of any type, and the widest copies
    const Team& team = team_of(slice.routine, slice.handle);
    const Share of_member{static_cast<size_t>(team.rank), static_cast<size_t>(team.size)};
    const bool is_whole = slice.result == Result::whole;
    expect_symmetric(slice.routine, slice.dest, slice.bytes);
    expect_symmetric(slice.routine, slice.source,
                     bytes_of(slice.bytes, is_whole ? 1 : of_member.groups));
    size_t start = 0;
    if (is_whole) {
        start = of_member.cut(slice.bytes, unit);
    } else {
        // Rank 0 is still reading the start of the source, so the result waits in our own part.
        if (slice.dest == slice.source) slice.dest += of_member.index * slice.bytes;
        slice.source += of_member.index * slice.bytes;
    }
    start += share.cut(slice.bytes, unit);
    slice.dest += start;
    slice.source += start;
}

// The middle of a reduction. Each member combines one slice from all sources, in the order of their
// ranks. So all get the same bits, and the destination may be the source.
template <typename T>
static __device__ inline void reduce_slice(Slice& slice, Share share, Reduction op) {
    for (narrow(slice, share); slice.bytes != 0; spread(slice)) {
        slice.tile = least(slice.bytes, Reserved::tile_bytes);
        while (gather(slice)) fold<T>(slice, op);
    }
}

// After the last sync of a scattered reduction, moves a result that has had to wait.
static __device__ __attribute__((noinline)) inline void settle(Group group, nvshmem_team_t team,
                                                               void* dest, const void* source,
                                                               size_t bytes) {
    const auto rank = static_cast<size_t>(state().reserved->teams[team].rank);
    if (dest != source || rank == 0) return;
    group.copy(static_cast<char*>(dest), static_cast<const char*>(source) + (rank * bytes), bytes);
    group.sync();
}

template <typename T>
static __device__ inline int reduce(const char* routine, Group group, Reduction op, Result result,
                                    nvshmem_team_t team, T* dest, const T* source, size_t count) {
    sync(routine, group, team, false);
    Slice slice{routine,
                group,
                team,
                reinterpret_cast<char*>(dest),
                reinterpret_cast<const char*>(source),
                bytes_of(count, sizeof(T)),
                result,
                &state().reserved->tiles[team]};
    reduce_slice<T>(slice, {}, op);
    sync(slice.routine, slice.group, slice.handle, false);
    if (result == Result::scattered) settle(group, team, dest, source, count * sizeof(T));
    return 0;
}

}  // namespace farside::kernel
