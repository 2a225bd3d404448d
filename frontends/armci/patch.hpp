#pragma once

#include <array>
#include <cstddef>

#include "base/operations.hpp"

namespace farside::armci {

// The shape of a strided copy: rows of bytes, repeated at up to 8 levels. Levels that add nothing
// are dropped, and rows that follow on from each other are joined.
class Patch {
  public:
    static constexpr int most_levels = 8;

    explicit Patch(std::size_t bytes) : row_bytes_(bytes) {}
    // From ARMCI's arguments. Throws if they make no sense.
    Patch(const int* from_strides, const int* to_strides, const int* count, int levels);
    // The same where one side is packed.
    static Patch packing(const int* from_strides, const int* count, int levels);
    static Patch unpacking(const int* to_strides, const int* count, int levels);

    std::size_t row_bytes() const { return row_bytes_; }
    std::size_t bytes() const;
    // From the first byte to the last, or SIZE_MAX if that overflows.
    std::size_t source_span() const { return span(&Level::from); }
    std::size_t destination_span() const { return span(&Level::to); }

    // The rows of the lowest level, which make a plane.
    Strides plane() const { return {levels_[0].count, row_bytes_, levels_[0].to, levels_[0].from}; }
    bool is_plane() const { return depth_ <= 1; }

    // Calls visit(to, from) with the offsets of each.
    template <typename Visit>
    void for_each_plane(Visit visit) const {
        walk(visit, depth_, 1, 0, 0);
    }
    template <typename Visit>
    void for_each_row(Visit visit) const {
        walk(visit, depth_, 0, 0, 0);
    }

    void copy(std::byte* to, const std::byte* from) const;

  private:
    struct Level {
        std::size_t count = 1;
        std::ptrdiff_t from = 0;
        std::ptrdiff_t to = 0;
    };

    // A null list of strides stands for a packed side.
    void read(const int* from_strides, const int* to_strides, const int* count, int levels);
    void add(const Level& level);
    std::size_t span(std::ptrdiff_t Level::* stride) const;

    template <typename Visit>
    void walk(Visit& visit, std::size_t depth, std::size_t lowest, std::ptrdiff_t to,
              std::ptrdiff_t from) const {
        if (depth <= lowest) {
            visit(to, from);
            return;
        }
        const Level& level = levels_[depth - 1];
        for (std::size_t i = 0; i < level.count; ++i, to += level.to, from += level.from)
            walk(visit, depth - 1, lowest, to, from);
    }

    std::size_t row_bytes_ = 0;  // 0 if it is empty
    std::size_t depth_ = 0;
    std::array<Level, most_levels> levels_;
};

}  // namespace farside::armci
