#include "rma/routing/lane_load.hpp"

#include <gtest/gtest.h>

namespace farside::rma {
namespace {

// On a clock of its own.
LaneLoad measured_at(std::size_t bytes_per_millisecond) {
    LaneLoad load(16 * MiB);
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

// In bytes.
std::size_t room_of(LaneLoad load, bool shared) {
    std::size_t bytes = 0;
    for (; load.has_room(shared); bytes += load.stripe(shared))
        load.on_start(load.stripe(shared), {});
    return bytes;
}

TEST(LaneLoad, StripesAndQueuesGrowWithSpeed) {
    EXPECT_EQ(measured_at(100).stripe(false), LaneLoad::smallest_stripe);
    EXPECT_EQ(measured_at(10'000).stripe(true), LaneLoad::usual_stripe);
    EXPECT_EQ(measured_at(50 * MiB).stripe(true), LaneLoad::largest_stripe);
    EXPECT_EQ(room_of(measured_at(100), false), 3 * LaneLoad::smallest_stripe);
    EXPECT_EQ(room_of(measured_at(10'000), true), 3 * LaneLoad::usual_stripe);
    EXPECT_EQ(room_of(measured_at(50 * MiB), true),
              LaneLoad::most_stripes * LaneLoad::largest_stripe);
}

// A shaper lets a first burst through at once.
TEST(LaneLoad, OneQuickStripeDoesNotFillALane) {
    LaneLoad load;
    EXPECT_EQ(room_of(load, false), 64 * KiB);
    load.on_start(64 * KiB, {});
    load.on_end(64 * KiB, Clock::time_point() + 1us);
    EXPECT_EQ(room_of(load, false), 128 * KiB);
}

}  // namespace
}  // namespace farside::rma
