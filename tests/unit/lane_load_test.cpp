#include "rma/lane_load.hpp"

#include <gtest/gtest.h>

namespace farside::rma {
namespace {

// On a clock of its own.
LaneLoad measured_at(std::size_t bytes_per_millisecond) {
    LaneLoad load;
    Clock::time_point now;
    for (int i = 0; i < 20; ++i, now += 1s) {
        load.on_start(bytes_per_millisecond, now);
        load.on_end(bytes_per_millisecond, now + 1ms);
    }
    return load;
}

TEST(LaneLoad, IdleTimeDoesNotCountAgainstALane) {
    EXPECT_NEAR(measured_at(100'000).seconds_for(1'000'000), 0.01, 1e-6);
}

TEST(LaneLoad, ASlowLaneGetsWorkOnlyWhenItWouldEndItFirst) {
    LaneLoad fast = measured_at(400'000);
    const LaneLoad slow = measured_at(100'000);
    fast.on_start(250'000, {});
    EXPECT_LT(fast.seconds_for(100'000), slow.seconds_for(100'000));
    fast.on_start(100'000, {});
    EXPECT_GT(fast.seconds_for(100'000), slow.seconds_for(100'000));
    EXPECT_LT(LaneLoad().seconds_for(100'000), fast.seconds_for(100'000));
}

TEST(LaneLoad, AnUnusedLaneIsMeasuredAgain) {
    LaneLoad load = measured_at(1000);
    load.forget_speed_if_unused();
    EXPECT_TRUE(load.measured());
    load.forget_speed_if_unused();
    EXPECT_FALSE(load.measured());
}

TEST(LaneLoad, StripesAndQueuesGrowWithSpeed) {
    const auto stripes_taken = [](LaneLoad load, bool shared) {
        std::size_t count = 0;
        for (; load.has_room(shared); ++count) load.on_start(load.stripe(), {});
        return count;
    };
    EXPECT_EQ(measured_at(1000).stripe(), LaneLoad::smallest_stripe);
    EXPECT_EQ(measured_at(50 * MiB).stripe(), LaneLoad::largest_stripe);
    EXPECT_EQ(stripes_taken(measured_at(1000), true), 3);
    EXPECT_EQ(stripes_taken(measured_at(1000), false), LaneLoad::most_transfers);
    EXPECT_EQ(stripes_taken(measured_at(50 * MiB), true), LaneLoad::most_transfers);
}

}  // namespace
}  // namespace farside::rma
