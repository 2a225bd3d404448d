// The request protocol, without an event loop.

#include "rma/target.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "rma/conversation.hpp"

namespace farside::rma {
namespace {

// It only keeps what is sent.
class PaperRail final : public Rail {
  public:
    PaperRail() { info_.address.max_message = smallest_message_limit; }

    std::unique_ptr<RailMemory> register_memory(os::Bytes /*range*/,
                                                const RegionOptions& /*options*/,
                                                bool /*writable*/) override {
        return nullptr;
    }
    Destination resolve(ByteView endpoint) override { return endpoint.size(); }
    bool send(Destination /*destination*/, Parts message, int /*file*/) override {
        sent.push_back(Message::decode(bytes_.emplace_back(joined(message))));
        return true;
    }
    Post transfer(Destination /*destination*/, const Transfer& /*transfer*/) override {
        return Post::forbidden;
    }
    bool poll(RailEvents& /*events*/) override { return false; }
    bool sending() const override { return false; }
    int wait_fd() const override { return -1; }
    bool ready_to_wait() override { return true; }

    std::vector<Message> sent;

  private:
    std::deque<Blob> bytes_;
};

class Serving : public testing::Test {
  protected:
    static constexpr std::uint64_t engine = 7;
    static constexpr std::uint64_t cookie = 8;

    Serving() {
        region.range = std::as_writable_bytes(std::span(words));
        region.key = {.region = 9, .size = sizeof words, .rights = Rights::read_write, .rails = {}};
        target.expose(region);
    }

    std::uint64_t open_lane(std::uint64_t caller, std::size_t link = 0,
                            std::uint64_t replaces = 0) {
        target.serve(rail, {engine, Hello{cookie + link, caller, replaces, Blob(link)}});
        session = std::get<Welcome>(rail.sent.back().body).session;
        const std::uint64_t token = std::get<Welcome>(rail.sent.back().body).token;
        window = rail.sent.back().window;
        rail.sent.clear();
        return token;
    }
    void request(std::uint64_t token, std::uint64_t number, bool prompt,
                 const std::vector<Record>& records, std::uint64_t oldest_unanswered = 0) {
        Batch batch(4000);
        for (const Record& record : records) batch.try_add(region.key.region, record, nullptr);
        target.serve(
            rail, {token,
                   Records{{number, static_cast<std::uint8_t>(number - oldest_unanswered)}, prompt},
                   batch.records()});
    }
    void put_stripe(std::uint64_t token, std::uint64_t number, std::uint64_t value) {
        const Batch batch = Batch::of_stripe(region.key.region, true, {&value, 0, sizeof value});
        target.serve(
            rail, {token, Records{{number, static_cast<std::uint8_t>(number)}, true, true},
                   joined(std::array{batch.records(),
                                     std::as_bytes(std::span<const std::uint64_t>(&value, 1))})});
    }
    static Record add(std::uint64_t operand) {
        return Record::update(0, {AtomicOp::add, 8, operand}, false);
    }

    std::array<std::uint64_t, 2> words{};
    LocalRegion region;
    PaperRail rail;
    Mailroom mail{1s};
    Target target{engine, mail, 1s};
    std::size_t window = 0;
    std::uint64_t session = 0;
};

TEST_F(Serving, AnAccumulateNeedsARegionWithLocks) {
    const std::uint64_t token = open_lane(1);
    const std::uint64_t five = 5;
    const Factor triple{Factor::Type::int64, {std::byte{3}}};
    const std::vector records{add(1), Record::accumulate(8, &five, sizeof five, triple)};
    request(token, 0, true, records);
    EXPECT_EQ(std::get<Reply>(rail.sent.back().body).fault, Fault::unsupported);
    shm::ZoneLocks locks{};
    region.zone_locks = &locks;
    for (int copy = 0; copy < 2; ++copy) request(token, 1, true, records);
    EXPECT_THAT(words, testing::ElementsAre(1, 15));
}

TEST_F(Serving, RequestsAreAppliedOnceAndInOrderOverAnyLanes) {
    const std::array lanes{open_lane(1, 0), open_lane(1, 1)};
    std::mt19937 random(1);  // NOLINT(*-msc*): so that it repeats
    for (std::uint64_t first = 0; first < 320; first += Request::widest_window) {
        std::vector<std::uint64_t> numbers(2UL * Request::widest_window);
        for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = first + (i / 2);
        std::ranges::shuffle(numbers, random);
        for (const std::uint64_t number : numbers) {
            const Atomic step{AtomicOp::compare_swap, 8, number + 1, number};
            request(lanes.at(random() % 2), number, false, {Record::update(8, step, false), add(1)},
                    first);
        }
    }
    EXPECT_THAT(words, testing::ElementsAre(320, 320));
}

TEST_F(Serving, ARepeatedFetchGetsItsFirstAnswerOnItsNewLane) {
    const std::array lanes{open_lane(1, 0), open_lane(1, 1)};
    const Record fetch_add = Record::update(0, {AtomicOp::add, 8, 5}, true);
    request(lanes[0], 0, true, {fetch_add});
    request(lanes[0], 1, true, {fetch_add});
    request(lanes[1], 0, true, {fetch_add});
    EXPECT_EQ(words[0], 10);
    ASSERT_EQ(rail.sent.size(), 3);
    EXPECT_EQ(rail.sent[2].to, cookie + 1);
    EXPECT_TRUE(std::ranges::equal(rail.sent[2].payload, Blob(8)));
}

TEST_F(Serving, AStripeWaitsForNobodyAndNeverOverwritesNewerData) {
    const std::array lanes{open_lane(1, 0), open_lane(1, 1)};
    put_stripe(lanes[1], 1, 11);
    EXPECT_EQ(words[0], 11);
    put_stripe(lanes[1], 2, 22);
    put_stripe(lanes[0], 1, 11);
    EXPECT_EQ(words[0], 22);
    request(lanes[1], 0, true, {});
    request(lanes[1], 3, true, {add(1)}, 3);
    put_stripe(lanes[0], 2, 22);
    EXPECT_EQ(words[0], 23);
}

TEST_F(Serving, ACallerThatWasReplacedOrForgottenIsIgnored) {
    const std::uint64_t old_lane = open_lane(1);
    const std::uint64_t new_lane = open_lane(2, 0, 1);
    const std::uint64_t first_session = session;
    request(old_lane, 0, true, {add(1)});

    Clock::time_point now = Clock::now();
    target.lose({&rail, 0});
    for (int i = 0; i < 20; ++i) target.tick(now += 1h);
    EXPECT_EQ(open_lane(2), new_lane) << "one error proves nothing";
    for (int i = 0; i < 20; ++i) {
        target.lose({&rail, 0});
        target.tick(now += 1h);
    }
    request(new_lane, 0, true, {add(1)});
    EXPECT_EQ(words[0], 0);
    open_lane(2);
    EXPECT_NE(session, first_session);
}

TEST_F(Serving, RequestsBeyondTheWindowAreNotKept) {
    const std::uint64_t lane = open_lane(1);
    request(lane, Request::widest_window, false, {add(1000)});
    for (std::uint64_t number = 0; number < Request::widest_window; ++number)
        request(lane, number, false, {add(1)});
    EXPECT_EQ(words[0], Request::widest_window);
}

TEST_F(Serving, AReceiptWaitsForARideUnlessItIsAskedFor) {
    const std::uint64_t lane = open_lane(1);
    request(lane, 0, false, {add(1)});
    request(lane, 1, false, {add(1)});
    EXPECT_TRUE(rail.sent.empty());
    mail.send({&rail, 0}, {1, Goodbye{}});
    request(lane, 2, false, {add(1)});
    request(lane, 3, true, {});
    ASSERT_EQ(rail.sent.size(), 2);
    for (std::uint64_t first = 0; const Message& message : rail.sent) {
        EXPECT_EQ(message.receipt.cookie, cookie);
        EXPECT_EQ(message.receipt.first, std::exchange(first, 2));
        EXPECT_EQ(message.receipt.applied, 0b11);
    }
}

// Otherwise a receipt that overtook the refusal would pass it off as a success.
TEST_F(Serving, ARefusedBatchChangesNothingAndIsInNoReceipt) {
    const std::uint64_t lane = open_lane(1);
    const std::array bad{Record::get(9, 8), Record::update(4, {AtomicOp::add, 8, 1}, false),
                         Record::region(10), Record::letter(1, {})};
    std::uint64_t number = 0;
    for (const Record& record : bad) {
        request(lane, number++, false, {add(1), record});
        EXPECT_NE(std::get<Reply>(rail.sent.back().body).fault, Fault::none);
    }
    request(lane, number++, false, std::vector(40, Record::get(0, 16)));
    EXPECT_NE(std::get<Reply>(rail.sent.back().body).fault, Fault::none);
    request(lane, number, true, {add(2)});
    EXPECT_EQ(words[0], 2);
    EXPECT_EQ(rail.sent.back().receipt.first, number);
}

TEST_F(Serving, WindowsNarrowAsCallersComeAndWidenAsTheyGo) {
    std::vector<std::uint64_t> lanes;
    for (std::uint64_t callers = 1; callers <= 300; ++callers) {
        lanes.push_back(open_lane(callers));
        EXPECT_LE(window * callers, std::max<std::size_t>(512, 2 * callers));
    }
    for (const std::uint64_t lane : lanes) target.serve(rail, {lane, Goodbye{}});
    open_lane(0);
    EXPECT_EQ(window, Request::widest_window);
}

TEST(Conversations, AskForAnswersBeforeTheWindowIsFull) {
    for (std::size_t window = 1; window <= Request::widest_window; ++window) {
        Conversation conversation;
        conversation.set_window(window);
        std::size_t asked = 0;
        while (conversation.has_room()) asked += conversation.add({}, false) ? 1U : 0U;
        EXPECT_EQ(conversation.next(), window);
        EXPECT_THAT(asked, testing::AllOf(testing::Ge(1), testing::Le(3)));
        // A hole keeps the window shut, since the target must hold what follows it.
        conversation.take(1);
        EXPECT_FALSE(conversation.has_room());
        conversation.take(0);
        EXPECT_TRUE(conversation.has_room());
    }
}

TEST(Conversations, RemindOnlyOfWhatWasNotAskedFor) {
    Conversation conversation;
    conversation.add({}, true);
    conversation.add({}, false);
    conversation.await(0);
    EXPECT_FALSE(conversation.needs_reminder());
    conversation.await(1);
    EXPECT_TRUE(conversation.needs_reminder());
    conversation.add({}, true);
    EXPECT_FALSE(conversation.needs_reminder());
}

}  // namespace
}  // namespace farside::rma
