#include "armci/patch.hpp"

#include <algorithm>
#include <cstdint>

#include "armci/arguments.hpp"
#include "base/bytes.hpp"
#include "base/error.hpp"
#include "cpu/access.hpp"

namespace farside::armci {
namespace {

const int* given(const int* strides, int levels, const char* parameter) {
    return levels > 0 ? required(strides, parameter) : strides;
}

}  // namespace

Patch::Patch(const int* from_strides, const int* to_strides, const int* count, int levels) {
    read(given(from_strides, levels, "src_strides"), given(to_strides, levels, "dst_strides"),
         count, levels);
}

Patch Patch::packing(const int* from_strides, const int* count, int levels) {
    Patch patch(0);
    patch.read(given(from_strides, levels, "strides"), nullptr, count, levels);
    return patch;
}

Patch Patch::unpacking(const int* to_strides, const int* count, int levels) {
    Patch patch(0);
    patch.read(nullptr, given(to_strides, levels, "strides"), count, levels);
    return patch;
}

void Patch::read(const int* from_strides, const int* to_strides, const int* count, int levels) {
    const std::span counts(required(count, "count"),
                           as_index(levels, most_levels + 1, "stride level") + 1);
    for (std::size_t i = 0; i < counts.size(); ++i) {
        if (counts[i] < 0) throw Error("count[{}] is {}, and may not be negative", i, counts[i]);
    }
    if (std::ranges::count(counts, 0) != 0) return;

    row_bytes_ = static_cast<std::size_t>(counts[0]);
    std::size_t packed = row_bytes_;
    for (std::size_t i = 0; i + 1 < counts.size(); ++i) {
        const auto stride_in = [&](const int* strides) {
            return strides == nullptr ? static_cast<std::ptrdiff_t>(packed) : strides[i];
        };
        const Level level{static_cast<std::size_t>(counts[i + 1]), stride_in(from_strides),
                          stride_in(to_strides)};
        packed = total_bytes(packed, level.count);
        if (level.count == 1) continue;  // Global Arrays leaves nonsense in such strides
        if (level.from < 0) {
            throw Error("source stride {} is {} bytes, and may not be negative; has it overflowed?",
                        i, level.from);
        }
        if (level.to < counts[0]) {
            throw Error(
                "destination stride {} is {} bytes, which is less than a row of count[0] = {}; "
                "give both in bytes",
                i, level.to, counts[0]);
        }
        add(level);
    }
}

void Patch::add(const Level& level) {
    const auto row = static_cast<std::ptrdiff_t>(row_bytes_);
    if (depth_ == 0 && level.from == row && level.to == row) {
        row_bytes_ *= level.count;
    } else {
        levels_.at(depth_++) = level;
    }
}

std::size_t Patch::bytes() const {
    std::size_t total = row_bytes_;
    for (const Level& level : std::span(levels_).first(depth_)) total *= level.count;
    return total;
}

std::size_t Patch::span(std::ptrdiff_t Level::* stride) const {
    std::size_t total = row_bytes_;
    for (const Level& level : std::span(levels_).first(depth_)) {
        if (__builtin_add_overflow(
                total, (level.count - 1) * static_cast<std::size_t>(level.*stride), &total))
            return SIZE_MAX;
    }
    return total;
}

void Patch::copy(std::byte* to, const std::byte* from) const {
    if (depth_ == 0) {
        cpu::copy(to, from, row_bytes_);
        return;
    }
    const Strides rows = plane();
    for_each_plane([&](std::ptrdiff_t to_offset, std::ptrdiff_t from_offset) {
        cpu::copy_strided(to + to_offset, from + from_offset, rows);
    });
}

}  // namespace farside::armci
