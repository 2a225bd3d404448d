#include "job/collectives/pe_range.hpp"

#include <gtest/gtest.h>

#include <climits>
#include <set>

namespace farside::job {
namespace {

constexpr int pes = 7;

void check_against_enumeration(PeRange range) {
    std::set<int> members;
    for (int rank = 0; rank < range.size; ++rank) members.insert(range.at(rank));
    const bool valid = range.size > 0 && std::ssize(members) == range.size &&
                       *members.begin() >= 0 && *members.rbegin() < pes;
    ASSERT_EQ(range.fits_in(pes), valid);
    for (int pe = 0; valid && pe < pes; ++pe) {
        const std::optional<int> rank = range.rank_of(pe);
        EXPECT_EQ(rank ? range.at(*rank) : -1, members.contains(pe) ? pe : -1);
    }
}

TEST(PeRange, AgreesWithEnumerationForEverySmallTriplet) {
    for (int first = -1; first <= pes; ++first) {
        for (int stride = -pes; stride <= pes; ++stride) {
            for (int size = -1; size <= pes + 1; ++size)
                check_against_enumeration({first, stride, size});
        }
    }
}

TEST(PeRange, SurvivesExtremeStrides) {
    EXPECT_FALSE((PeRange{0, INT_MIN, 3}.fits_in(pes)));
    EXPECT_EQ((PeRange{6, -2, 4}.select({1, INT_MAX, 1})), (PeRange{4, 1, 1}));
    EXPECT_EQ((PeRange{6, -2, 4}.select({3, -2, 2})), (PeRange{0, 4, 2}));
}

TEST(PeRange, SortedNumbersFallIntoEvenRuns) {
    const std::vector numbers{0, 2, 4, 5, 6, 9};
    for (const int pe : {0, 2, 4}) EXPECT_EQ(PeRange::run_around(pe, numbers), (PeRange{0, 2, 3}));
    for (const int pe : {5, 6}) EXPECT_EQ(PeRange::run_around(pe, numbers), (PeRange{5, 1, 2}));
    EXPECT_EQ(PeRange::run_around(9, numbers), (PeRange{9, 1, 1}));
}

TEST(PeRange, AListHasAnyPes) {
    const std::vector list{1, 2, 5, 9};
    const PeRange all = PeRange::of_sorted(list);
    const PeRange some = all.select({3, -2, 2});
    for (int pe = 0; pe < 11; ++pe) {
        const auto rank = std::ranges::find(list, pe) - list.begin();
        EXPECT_EQ(all.rank_of(pe).value_or(4), rank);
        EXPECT_EQ(some.rank_of(pe).value_or(2), rank % 2 == 1 ? (3 - rank) / 2 : 2);
    }
    EXPECT_EQ(some.at(1), 2);
}

}  // namespace
}  // namespace farside::job
