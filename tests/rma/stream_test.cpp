// The order of a stream's requests, and a connection's window.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "rma/initiator/connection/send_window.hpp"
#include "rma/initiator/sequence.hpp"

namespace farside::rma {
namespace {

// One thread's transfer joins the stream just after another has made a small put and a fence.
TEST(Streams, AFenceCoversABatchThatIsStillOpen) {
    Sequence sequence(Fencing::each_peer);
    Request small_put;
    Request bystander;
    Request after_the_fence;
    small_put.is_batch = true;

    sequence.fence();
    sequence.add(bystander, true);
    sequence.add(small_put, false);
    sequence.add(after_the_fence, false);

    for (Request* expected : {&bystander, &small_put, &after_the_fence}) {
        ASSERT_EQ(sequence.next_ready(), expected);
        EXPECT_EQ(sequence.next_ready(), nullptr);
        sequence.finish(*expected);
    }
}

TEST(Tickets, OutlastTheReuseOfTheirRequest) {
    Request request;
    request.set_index(5);
    const Ticket first = request.ticket();
    EXPECT_FALSE(first.source_is_free());
    request.raise(Ticket::source_free_flag);
    EXPECT_TRUE(first.source_is_free() && !first.done());
    request.stamp = Ticket::next_stamp(request.stamp);
    EXPECT_TRUE(first.done());
    EXPECT_FALSE(request.ticket().source_is_free());
    EXPECT_EQ(Ticket::index_in(request.ticket().id()), 5);
}

class SendWindows : public testing::Test {
  protected:
    Part& add(bool awaited, Part::Type type = Part::Type::batch) {
        Part& part = parts.emplace_back();
        part.type = type;
        window.add(part, awaited);
        return part;
    }

    SendWindow window;
    std::deque<Part> parts;
};

TEST_F(SendWindows, AskForAnswersBeforeTheyAreFull) {
    for (std::size_t width = 2; width <= widest_window; ++width) {
        window = {};
        parts.clear();
        window.set_width(width);
        std::size_t asked = 0;
        while (window.has_room()) asked += add(false).prompt ? 1U : 0U;
        EXPECT_EQ(parts.size(), width);
        EXPECT_THAT(asked, testing::AllOf(testing::Ge(1), testing::Le(3)));
        // A hole keeps the window shut, since the target must hold what follows it.
        window.remove(parts[1]);
        EXPECT_FALSE(window.has_room());
        window.remove(parts[0]);
        EXPECT_TRUE(window.has_room());
    }
}

TEST_F(SendWindows, RemindOnlyOfWhatWasNotAskedFor) {
    add(true);
    window.await(0);
    EXPECT_FALSE(window.needs_reminder());
    add(false);
    window.await(1);
    EXPECT_TRUE(window.needs_reminder());
    add(true, Part::Type::reminder);
    EXPECT_FALSE(window.needs_reminder());
}

TEST_F(SendWindows, StripesLeaveRoomAndHoldUpNoBatch) {
    for (const std::size_t width : {2U, 5U, 32U}) {
        window = {};
        window.set_width(width);
        while (window.has_room_for_stripe()) add(true, Part::Type::stripe);
        ASSERT_TRUE(!window.empty() && window.has_room());
        EXPECT_EQ(add(true).follows, 0);
    }
    add(true, Part::Type::stripe);
    EXPECT_EQ(add(true).follows, 2);
}

}  // namespace
}  // namespace farside::rma
