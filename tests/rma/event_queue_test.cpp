#include "rma/am/event_queue.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"

namespace farside::rma {
namespace {

void send_fragment(EventQueue& queue, Notice::Label label, std::size_t bytes) {
    Blob fragment;
    Encoder{fragment}(label);
    fragment.resize(fragment.size() + bytes, static_cast<std::byte>(label.sender));
    queue.deliver(Notice::box, fragment);
}

TEST(EventQueue, FragmentsOfSeveralSendersMayAlternate) {
    EventQueue queue(MiB);
    send_fragment(queue, {1, 0, 30, 0}, 10);
    send_fragment(queue, {2, 0, 30, 0}, 20);
    EXPECT_FALSE(queue.has(EventKinds::all));
    send_fragment(queue, {2, 0, 30, 20}, 10);
    send_fragment(queue, {1, 0, 30, 10}, 20);
    const std::vector<Event> events = queue.take(EventKinds::all);
    ASSERT_EQ(events.size(), 2);
    EXPECT_EQ(events[0].bytes, Blob(30, std::byte{2}));
    EXPECT_EQ(events[1].bytes, Blob(30, std::byte{1}));
}

TEST(EventQueue, OneThatWasLeftHalfwayMakesWayAndIsThenRefused) {
    EventQueue queue(1500);
    send_fragment(queue, {1, 0, 1000, 0}, 500);
    send_fragment(queue, {2, 0, 1000, 0}, 1000);
    EXPECT_THROW(send_fragment(queue, {1, 0, 1000, 500}, 500), Error);
    EXPECT_THROW(send_fragment(queue, {3, 0, 1000, 0}, 1000), Error) << "a whole one stays";
    EXPECT_EQ(queue.take(EventKinds::all).size(), 1);
    send_fragment(queue, {3, 0, 1000, 0}, 1000);
    EXPECT_TRUE(queue.has(EventKinds::notification));
}

TEST(EventQueue, AFragmentThatDoesNotFitItsLabelIsRefused) {
    EventQueue queue(GiB);
    EXPECT_THROW(queue.deliver(Notice::box, Blob(5)), Error);
    EXPECT_THROW(send_fragment(queue, {1, 0, 10, 0}, 11), Error);
    EXPECT_THROW(send_fragment(queue, {1, 0, 10, UINT32_MAX}, 2), Error);
    EXPECT_THROW(send_fragment(queue, {1, 0, Notice::longest + 1, 0}, 1), Error);
    EXPECT_FALSE(queue.has(EventKinds::all));
}

}  // namespace
}  // namespace farside::rma
