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

// One group's part in a reduction.
struct Slice {
    const char* routine;
    Group group;
    nvshmem_team_t handle;
    char* dest;
    const char* source;
    size_t bytes;  // that are left
    Result result;
    Reserved::Tiles* tiles = nullptr;
    size_t unsettled = 0;  // bytes of the result that are not in their place
    size_t tile = 0;       // how many of those are being combined
    int first = 0;         // of the members whose operands have been fetched
    int fetched = 0;
    int written = 0;

    __device__ const Team& team() const { return state().reserved->teams[handle]; }
};

// Starts to fetch the tile from one more member. False if there is no more room, or no member.
static __device__ __attribute__((noinline)) inline bool gather(Slice& slice) {
    slice.tile = least(slice.bytes, Reserved::tile_bytes);
    const size_t used = static_cast<size_t>(slice.fetched) * slice.tile;
    if (used + slice.tile > Reserved::tile_bytes ||
        slice.first + slice.fetched == slice.team().size)
        return false;
    const int pe = pe_at(slice.team(), slice.first + slice.fetched++);
    start_copy(slice.group, Request::Kind::get, slice.tiles->operands + used,
               place_of(slice.source, pe), slice.tile);
    return true;
}

template <typename T>
static __device__ __attribute__((noinline)) void fold(Slice& slice, Reduction op) {
    auto* const result = reinterpret_cast<T*>(slice.tiles->result);
    const auto* const operands = reinterpret_cast<const T*>(slice.tiles->operands);
    const auto length = static_cast<unsigned>(slice.tile / sizeof(T));
    for (unsigned i = slice.group.rank(); i < length; i += slice.group.size()) {
        T value = slice.first == 0 ? operands[i] : combine(op, result[i], operands[i]);
        for (unsigned member = 1; member < static_cast<unsigned>(slice.fetched); ++member)
            value = combine(op, value, operands[(member * length) + i]);
        result[i] = value;
    }
    slice.group.sync();
    slice.first += slice.fetched;
    slice.fetched = 0;
}

// Once the tile is complete, starts to write it to one more member that gets it. If none is left,
// it moves on.
static __device__ __attribute__((noinline)) inline bool spread(Slice& slice) {
    if (slice.first != slice.team().size) return false;
    if (slice.written == (slice.result == Result::whole ? slice.team().size : 1)) {
        slice.dest += slice.tile;
        slice.source += slice.tile;
        slice.bytes -= slice.tile;
        slice.first = slice.written = 0;
        return false;
    }
    const int pe = pe_at(slice.team(), slice.team().rank + slice.written++);
    start_copy(slice.group, Request::Kind::put, slice.tiles->result, place_of(slice.dest, pe),
               slice.tile);
    return true;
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
        if (slice.dest == slice.source && team.rank != 0) slice.unsettled = slice.bytes;
        slice.dest += of_member.index * slice.unsettled;
        slice.source += of_member.index * slice.bytes;
    }
    start += share.cut(slice.bytes, unit);
    slice.dest += start;
    slice.source += start;
    if (slice.tiles == nullptr) slice.tiles = &state().reserved->tiles[slice.handle];
}

// The middle of a reduction. Each member combines one slice from all sources, in the order of their
// ranks. So all get the same bits, and the destination may be the source.
template <typename T>
static __device__ inline void reduce_slice(Slice& slice, Reduction op) {
    // NOLINTBEGIN(*-redundant-control-flow)
    while (slice.bytes != 0) {
        while (gather(slice)) continue;
        quiet(slice.routine, slice.group);
        fold<T>(slice, op);
        while (spread(slice)) continue;
        if (slice.first == 0) quiet(slice.routine, slice.group);
    }
    // NOLINTEND(*-redundant-control-flow)
}

// After the last sync, moves a result that has had to wait.
static __device__ __attribute__((noinline)) inline void settle(const Slice& slice) {
    const auto rank = static_cast<size_t>(slice.team().rank);
    slice.group.copy(slice.dest - ((rank + 1) * slice.unsettled), slice.dest - slice.unsettled,
                     slice.unsettled);
    slice.group.sync();
}

template <typename T>
static __device__ inline int reduce(const char* routine, Group group, Reduction op, Result result,
                                    nvshmem_team_t team, T* dest, const T* source, size_t count) {
    Slice slice{routine,
                group,
                team,
                reinterpret_cast<char*>(dest),
                reinterpret_cast<const char*>(source),
                bytes_of(count, sizeof(T)),
                result};
    narrow(slice, {});
    sync(slice.routine, slice.group, slice.handle, false);
    reduce_slice<T>(slice, op);
    sync(slice.routine, slice.group, slice.handle, false);
    if (slice.unsettled != 0) settle(slice);
    return 0;
}

}  // namespace farside::kernel
