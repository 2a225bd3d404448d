#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace farside::job {

// The PEs first, first + stride, ... A subset of this form of a set of this form has the same form,
// so every team is one.
struct PeRange {
    int first = 0;
    int stride = 1;
    int size = 0;
    // For any other set. If it is given, it has the PEs in order, and the numbers are its indices.
    const int* table = nullptr;
    bool is_shuffled = false;  // its table is in another order, which no job::Team allows

    // It refers to the list.
    static PeRange of_sorted(std::span<const int> pes) {
        return {0, 1, static_cast<int>(pes.size()), pes.data()};
    }

    // Cuts sorted numbers into evenly spaced runs, from the start, and returns the one with `pe`.
    static PeRange run_around(int pe, std::span<const int> pes) {
        for (;;) {
            PeRange run{pes[0], pes.size() > 1 ? pes[1] - pes[0] : 1, 0};
            for (; !pes.empty() && pes[0] == run.at(run.size); pes = pes.subspan(1)) ++run.size;
            if (run.rank_of(pe)) return run;
        }
    }

    // The ranks in one's row and in its column, if `count` of them fill rows of that length.
    static std::pair<PeRange, PeRange> row_and_column(int rank, int count, int row_length) {
        const int width = std::min(row_length, count);
        const int column = rank % width;
        return {{rank - column, 1, std::min(width, count - (rank - column))},
                {column, width, (count - column + width - 1) / width}};
    }

    int at(int rank) const { return table == nullptr ? number_at(rank) : table[number_at(rank)]; }
    int number_at(int rank) const { return first + (rank * stride); }

    std::optional<int> rank_of(int pe) const {
        if (is_shuffled) {
            for (int rank = 0; rank < size; ++rank) {
                if (at(rank) == pe) return rank;
            }
            return std::nullopt;
        }
        int number = pe;
        if (table != nullptr) {
            const int* const last = table + std::max(first, number_at(size - 1));
            number = static_cast<int>(std::lower_bound(table, last, pe) - table);
        }
        const int rank = size == 1 ? 0 : (number - first) / stride;
        return rank >= 0 && rank < size && at(rank) == pe ? std::optional(rank) : std::nullopt;
    }

    // The rank in `other` of the PE that has that rank here.
    std::optional<int> translate(int rank, const PeRange& other) const {
        return rank >= 0 && rank < size ? other.rank_of(at(rank)) : std::nullopt;
    }

    // Whether these are distinct numbers from 0 to `pes` - 1, and there is at least one.
    bool fits_in(int pes) const {
        const std::int64_t last = first + ((std::int64_t{size} - 1) * stride);
        return size > 0 && (stride != 0 || size == 1) && first >= 0 && first < pes && last >= 0 &&
               last < pes;
    }

    // The PEs that have `ranks` here.
    PeRange select(PeRange ranks) const {
        return {number_at(ranks.first), ranks.size == 1 ? 1 : stride * ranks.stride, ranks.size,
                table, is_shuffled};
    }

    auto operator<=>(const PeRange&) const = default;
};

}  // namespace farside::job
