// Page lists.

#include <algorithm>
#include <numeric>

#include "pair.hpp"

namespace farside {
namespace {

using Indices = std::vector<std::int64_t>;

Indices shuffled(std::size_t count, unsigned seed) {
    Indices indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, std::mt19937(seed));
    return indices;
}

TEST_P(Contract, PagesOfManyRegionsMoveByIndex) {
    constexpr std::size_t layers = 3;
    constexpr std::size_t lead = 40;
    for (const auto& [page, pages] : {std::pair{small, 9UL}, {1100, 300}, {20'000, 12}}) {
        const std::size_t stride = page + 7;
        std::vector<Region> regions;
        std::vector<Pool<RemoteRegion>> pools;
        for (std::size_t layer = 0; layer < layers; ++layer) {
            regions.push_back(make_region(lead + (pages * stride)));
            pools.push_back({reach(regions.back()), page, lead, stride});
        }
        Blob data = noise(layers * pages * page);
        const Blob original = data;
        const LocalPages near = need(LocalPages::of(std::array{
            Pool<Region>{need(initiator.register_memory(data.data(), data.size())), page}}));
        const RemotePages far = need(RemotePages::of(pools));
        ASSERT_EQ(far.size(), layers * pages);
        ASSERT_EQ(near.size(), far.size());

        const Indices to = shuffled(far.size(), 1);
        const Indices from = shuffled(far.size(), 2);
        const Completion put = stream.put(far, to, near, from, noise(3));
        ASSERT_EQ(target.take_events(EventKinds::all, soon()).size(), 1);
        std::vector<Blob> expected(layers, Blob(regions[0].size()));
        for (std::size_t i = 0; i < to.size(); ++i) {
            const auto index = static_cast<std::size_t>(to[i]);
            std::copy_n(&original[static_cast<std::size_t>(from[i]) * page], page,
                        &expected[index / pages][lead + (index % pages * stride)]);
        }
        for (std::size_t layer = 0; layer < layers; ++layer)
            EXPECT_TRUE(same(contents(regions[layer]), expected[layer]));
        ASSERT_TRUE(ends(put));

        std::ranges::fill(data, std::byte{0});
        ASSERT_TRUE(ends(stream.get(far, to, near, from)));
        EXPECT_TRUE(same(data, original));
    }
}

class Pages : public Pair {
  protected:
    static constexpr std::size_t page = 5000;

    Region source = need(initiator.allocate(4 * page));
    Region first = need(target.allocate(2 * page));
    LocalPages near = need(LocalPages::of(std::array{Pool<Region>{source, page}}));

    RemotePages first_and(const RemoteRegion& second, std::size_t its_page = page) const {
        return need(RemotePages::of(std::array{Pool<RemoteRegion>{reach(first), page},
                                               Pool<RemoteRegion>{second, its_page}}));
    }
};

TEST_F(Pages, ABadListWritesNothing) {
    std::fill_n(source.data(), source.size(), std::byte{1});
    const Region read_only = need(target.allocate(2 * page, Rights::read));
    const auto put = [&](const Indices& to, const Indices& from, std::size_t second_page = page) {
        return stream.put(first_and(reach(read_only), second_page), to, near, from, Blob())
            .wait(soon());
    };
    EXPECT_TRUE(is(put({0, 4}, {0, 1}), Fault::out_of_range, "no page 4 in a list of 4"));
    EXPECT_TRUE(is(put({0, 1}, {0, -1}), Fault::out_of_range, "no page -1"));
    EXPECT_TRUE(is(put({0, 1}, {0}), Fault::invalid_argument, "as many"));
    EXPECT_TRUE(is(put({0, 2}, {0, 1}, 100), Fault::invalid_argument, "must be equal"));
    EXPECT_TRUE(is(put({0, 2}, {0, 1}), Fault::denied));
    EXPECT_TRUE(same(contents(first), Blob(2 * page)));
    EXPECT_TRUE(target.take_events().empty());
}

TEST_F(Pages, ARegionThatHasGoneFailsTheWholeWithoutItsNotification) {
    Blob memory(2 * page);
    const RemotePages far =
        first_and(reach(need(target.register_memory(memory.data(), memory.size()))));
    EXPECT_TRUE(ends(stream.put(far, Indices{0, 2}, near, Indices{0, 1}, Blob()), Fault::revoked));
    EXPECT_TRUE(target.take_events().empty());
}

TEST_F(Pages, PoolsMustFitTheirRegionsAndShareAPeer) {
    const auto status_of = [](const Pool<Region>& pool) {
        return LocalPages::of({&pool, 1}).status();
    };
    EXPECT_TRUE(is(status_of({source, 0}), Fault::invalid_argument));
    EXPECT_TRUE(is(status_of({source, page, 0, page - 1}), Fault::invalid_argument));
    EXPECT_TRUE(is(status_of({source, page, 1, 0, 4}), Fault::out_of_range, "only 3 pages"));
    EXPECT_TRUE(is(status_of({source, page, SIZE_MAX}), Fault::out_of_range));
    EXPECT_TRUE(is(LocalPages::of({}).status(), Fault::invalid_argument));
    const RemoteRegion again = need(need(initiator.add_peer(target.address())).unpack(first.key()));
    EXPECT_THROW(first_and(again), Failure);
}

}  // namespace
}  // namespace farside
