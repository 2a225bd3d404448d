#pragma once

#include <compare>
#include <cstdint>
#include <optional>

namespace farside::job {

// The PEs first, first + stride, ... A subset of this form of a set of this form has the same form,
// so every team is one.
struct PeRange {
    int first = 0;
    int stride = 1;
    int size = 0;

    int at(int rank) const { return first + (rank * stride); }

    std::optional<int> rank_of(int pe) const {
        const int rank = size == 1 ? 0 : (pe - first) / stride;
        return rank >= 0 && rank < size && at(rank) == pe ? std::optional(rank) : std::nullopt;
    }

    // Whether these are distinct numbers from 0 to `pes` - 1, and there is at least one.
    bool fits_in(int pes) const {
        const std::int64_t last = first + ((std::int64_t{size} - 1) * stride);
        return size > 0 && (stride != 0 || size == 1) && first >= 0 && first < pes && last >= 0 &&
               last < pes;
    }

    // The PEs that have `ranks` here.
    PeRange select(PeRange ranks) const {
        return {at(ranks.first), ranks.size == 1 ? 1 : stride * ranks.stride, ranks.size};
    }

    auto operator<=>(const PeRange&) const = default;
};

}  // namespace farside::job
