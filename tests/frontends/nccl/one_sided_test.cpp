// The one-sided plugin, on any rail.

#include "ranks.hpp"

namespace harness {
namespace {

std::vector<void*> two_plugins() { return {shared_plugins()[0], shared_plugins()[1]}; }

TEST(OneSided, SignalsKeepTheirPromisesInBothVersions) {
    for (const int version : {13, 14}) {
        Ranks ranks(two_plugins(), version);
        EXPECT_EQ(ranks.all[0].device_type(), 2);
        EXPECT_NE(ranks.all[0].pointers() & ranks.pointer, 0);
        ranks.check_signals(3);
    }
}

TEST(OneSided, EveryRankGetsFromAndSignalsEveryRank) {
    // Two of them share a process's plugin, as two GPUs may.
    Ranks ranks({shared_plugins()[0], shared_plugins()[1], shared_plugins()[0]});
    for (std::size_t rank = 0; rank < 3; ++rank)
        std::ranges::copy(noise(large, rank), ranks.all[rank].data.begin());
    ranks.together([&](Ranks::Member& me, int /*rank*/) {
        std::vector<void*> requests;
        for (unsigned other = 0; other < 3; ++other) {
            const std::size_t place = (other + 1) * large;
            requests.push_back(me.get(3, other, {me.window, 0}, {me.window, place}, small));
            requests.push_back(
                me.get(2, other, {me.window, small}, {me.window, place + small}, large - small));
            for (int count = 0; count < 256; ++count)
                requests.push_back(
                    me.put(1, other, {}, {}, 0, Rank::Signal{{me.signals, 0}, 2, count % 3 == 0}));
        }
        for (void* const request : requests) me.finish(request);
        EXPECT_EQ(me.flush(me.signals), nullptr);
        for (std::size_t other = 0; other < 3; ++other)
            EXPECT_TRUE(same(me.data.subspan((other + 1) * large, large), noise(large, other)));
    });
    for (const Ranks::Member& member : ranks.all) EXPECT_EQ(member.signal(0), 3 * 256 * 2);
}

TEST(OneSided, MistakesAreRefusedAndSpoilNothing) {
    Ranks ranks(two_plugins());
    Ranks::Member& me = ranks.all[0];
    const Rank::Spot start{me.window, 0};
    const Rank::Spot end{me.window, Ranks::room - 1};
    EXPECT_TRUE(fails([&] { me.put(4, 1, start, start, 1); }, invalid_argument, "no context 4"));
    EXPECT_TRUE(fails([&] { me.put(0, 2, start, start, 1); }, invalid_argument, "no rank 2"));
    EXPECT_TRUE(fails([&] { me.put(0, 1, {}, start, 1); }, invalid_argument, "regMrSym"));
    EXPECT_TRUE(fails([&] { me.put(0, 1, end, start, 2); }, invalid_usage, ""));
    EXPECT_TRUE(fails([&] { me.get(0, 1, end, start, 2); }, invalid_usage, ""));
    EXPECT_TRUE(fails([&] { me.put(0, 1, {}, {}, 0, Rank::Signal{{me.signals, 4}, 1}); },
                      invalid_argument, "align"));
    ranks.together([&](Ranks::Member& member, int rank) {
        const auto add = [&] {
            member.add_window(member.data, rank == 0 ? ranks.pointer : dma_buf);
        };
        EXPECT_TRUE(rank == 0 ? fails(add, remote_error, "rank 1 could not register")
                              : fails(add, invalid_argument, "NCCL_PTR_HOST"));
    });
    ranks.check_signals(1);
}

TEST(OneSided, ARankThatHasClosedFailsWhatNeedsIt) {
    Ranks ranks(two_plugins());
    Ranks::Member& me = ranks.all[0];
    me.finish(me.put(0, 1, {me.window, 0}, {me.window, 0}, large));
    ranks.all[1].remove_window(ranks.all[1].window);
    // Its signal would still land, but must not.
    const auto announce = [&] {
        me.put(0, 1, {me.window, 0}, {me.window, 0}, large);
        me.finish(me.put(0, 1, {}, {}, 0, Rank::Signal{{me.signals, 0}, 1}));
    };
    EXPECT_TRUE(fails(announce, remote_error, ""));
    EXPECT_TRUE(me.has_error());
    EXPECT_EQ(ranks.all[1].signal(0), 0);
    ranks.all[1].close();
    EXPECT_TRUE(fails([&] { me.add_window(me.data, ranks.pointer); }, remote_error,
                      "has closed the group"));
}

}  // namespace
}  // namespace harness
