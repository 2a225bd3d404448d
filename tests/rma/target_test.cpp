// A real worker's answers to requests that the test writes itself.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "rma/engine.hpp"

namespace farside::rma {
namespace {

struct Sent {
    Head head;
    Blob payload;
};

// The test's side of a rail.
struct Paper {
    std::deque<Blob> arriving;
    std::vector<Sent> sent;
    std::set<Destination> addresses;
    std::set<Destination> unresolvable;
    std::size_t keys = 0;
};

class PaperEndpoint final : public Endpoint {
  public:
    explicit PaperEndpoint(Paper& paper) : paper_(paper) {}

    Destination resolve(ByteView name) override {
        if (paper_.unresolvable.contains(name.size())) throw Error("the table is full");
        return *paper_.addresses.insert(name.size()).first;
    }
    void release(Destination destination) override { paper_.addresses.erase(destination); }
    Post send(Destination /*destination*/, const Outgoing& message) override {
        const Blob whole = message.joined();
        paper_.sent.push_back({Head::read(message.head, message.size()).value_or(Head()),
                               {whole.begin() + std::ssize(message.head), whole.end()}});
        return Post::done;
    }
    bool poll(EndpointEvents& events) override {
        const std::deque<Blob> arrived = std::exchange(paper_.arriving, {});
        for (const Blob& message : arrived) events.deliver(message);
        return !arrived.empty();
    }
    bool sending() const override { return false; }
    int prepare_to_wait() override { return -1; }

  private:
    Paper& paper_;
};

class PaperDomain final : public Domain {
  public:
    explicit PaperDomain(Paper& paper) : paper_(paper) {
        info_.address = {"paper", "paper", Blob(1), {}, smallest_message_limit};
        info_.max_transfer = MiB;
        info_.takes_lists = true;
    }
    std::unique_ptr<RailMemory> register_memory(os::Bytes /*range*/,
                                                const RegionOptions& /*options*/,
                                                bool /*writable*/) override {
        auto memory = std::make_unique<RailMemory>();
        memory->key = ++paper_.keys;
        return memory;
    }
    std::unique_ptr<Endpoint> open_endpoint() override {
        return std::make_unique<PaperEndpoint>(paper_);
    }

  private:
    Paper& paper_;
};

class Serving : public testing::Test, private Runtime {
  protected:
    static constexpr Clock::duration timeout = 10s;

    Serving() {
        Engine::Surroundings surroundings{*this, {}, {}, {RailSet(1)}};
        surroundings.rails.push_back(std::make_unique<PaperDomain>(paper));
        engine = Engine::open({}, "the target", {}, std::move(surroundings));
        region = engine->expose([&](Registrar& registrar) {
            std::unique_ptr<LocalRegion> made =
                registrar.register_own(std::as_writable_bytes(std::span(words)));
            made->zone_locks = &locks;
            return made;
        });
    }
    ~Serving() override { engine->close(false); }

    void receive(Head head, ByteView payload = {}) {
        head.payload_bytes = static_cast<std::uint32_t>(payload.size());
        paper.arriving.push_back(Outgoing{head.bytes(), payload}.joined());
        engine->poll(false, time);
    }
    template <typename Body>
    void tell(Head head, const Body& body) {
        Blob payload;
        receive(head, encode(body, payload));
    }
    // An initiator's cookie is 100 times its session, plus its link.
    void greet(std::uint64_t session, std::size_t link = 0,
               std::vector<std::uint64_t> replaces = {}, std::uint32_t origin = 0) {
        const Blob endpoint(1 + link);
        const Blob origin_name(50 + origin);
        tell(Head::of(Kind::hello, engine->own_address().engine), Hello{(100 * session) + link,
                                                                        session,
                                                                        timeout / 1ms,
                                                                        {.origin = origin},
                                                                        endpoint,
                                                                        origin_name,
                                                                        std::move(replaces)});
    }
    std::uint64_t open_lane(std::uint64_t session, std::size_t link = 0,
                            std::vector<std::uint64_t> replaces = {}) {
        greet(session, link, std::move(replaces));
        welcome = paper.sent.back();
        paper.sent.clear();
        return decode<Welcome>(welcome.payload).token;
    }
    Head head_of(Kind kind, std::uint64_t token, std::uint64_t number,
                 std::uint64_t oldest = 0) const {
        Head head = Head::of(kind, token, number);
        head.lead = static_cast<std::uint8_t>(number - oldest);
        head.epoch = epoch;
        head.prompt = 1;
        return head;
    }
    void request(std::uint64_t token, std::uint64_t number, bool prompt,
                 const std::vector<Record>& records, std::uint64_t oldest = 0) {
        Batch batch;
        batch.reset(4000, recycled::Pool::common());
        for (const Record& record : records) batch.try_add(region->key.region, record, nullptr);
        Head head = head_of(Kind::batch, token, number, oldest);
        head.prompt = prompt ? 1 : 0;
        head.follows = number == oldest ? 0 : 1;
        receive(head, batch.records());
    }
    void put_stripe(std::uint64_t token, std::uint64_t number, std::uint64_t value) {
        Head head = head_of(Kind::write, token, number);
        head.region = region->key.region;
        tell(head, value);
    }
    void send_list(Kind kind, std::uint64_t token, std::uint64_t number, std::size_t extents,
                   const std::vector<std::uint64_t>& table_and_data) {
        Head head = head_of(kind, token, number);
        head.region = region->key.region;
        head.offset = extents;
        receive(head, std::as_bytes(std::span(table_and_data)));
    }
    void lease(std::uint64_t token, std::uint64_t number) {
        tell(head_of(Kind::lease, token, number),
             LeaseRequest{region->key.region, 77, Envelope::checksum_in(region->packed_key)});
    }
    void wait(Clock::duration how_long) {
        for (const Clock::time_point end = time + how_long; time < end; time += 500ms)
            engine->poll(false, time);
    }
    Kind last_kind() const { return paper.sent.back().head.kind; }
    static Record add(std::uint64_t operand) {
        return Record::update(0, {AtomicOp::add, 8, operand}, false);
    }

    Clock::time_point time = Clock::time_point() + 1h;
    Paper paper;
    std::array<std::uint64_t, 2> words{};
    shm::ZoneLocks locks{};
    std::shared_ptr<Engine> engine;
    std::shared_ptr<const LocalRegion> region;
    Sent welcome;
    std::uint16_t epoch = 0;

  private:
    Clock::time_point now() override { return time; }
    std::uint64_t random() override { return ++last_random_; }
    void pause(Clock::duration /*time*/) override { time += 1ms; }
    bool has_threads() const override { return false; }
    bool has_machine() const override { return false; }

    std::uint64_t last_random_ = 0;
};

TEST_F(Serving, AnAccumulateThatMustWaitDoesSoElsewhereAndIsAppliedOnce) {
    const std::uint64_t token = open_lane(1);
    const double five = 5;
    Factor once{Factor::Type::real_double};
    std::ranges::copy(std::bit_cast<std::array<std::byte, 8>>(1.0), once.value.begin());
    const std::vector records{add(1), Record::accumulate(8, &five, sizeof five, once), add(10)};
    locks.of_zone(0).held = true;
    for (int copy = 0; copy < 2; ++copy) request(token, 0, true, records);
    request(token, 1, true, {add(100)});
    EXPECT_THAT(words, testing::ElementsAre(1, 0));
    EXPECT_TRUE(paper.sent.empty());
    greet(1);
    EXPECT_EQ(last_kind(), Kind::welcome) << "the worker is free meanwhile";

    locks.of_zone(0).held = false;
    EXPECT_TRUE(engine->workers()[0]->run_copy());
    request(token, 0, true, records);
    EXPECT_THAT(words, testing::ElementsAre(111, std::bit_cast<std::uint64_t>(five)));
}

TEST_F(Serving, RequestsAreAppliedOnceAndInOrderOverAnyLanes) {
    const std::array lanes{open_lane(1, 0), open_lane(1, 1)};
    std::mt19937 shuffler(1);  // NOLINT(*-msc*): so that it repeats
    for (std::uint64_t first = 0; first < 320; first += widest_window) {
        std::vector<std::uint64_t> numbers(2UL * widest_window);
        for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = first + (i / 2);
        std::ranges::shuffle(numbers, shuffler);
        for (const std::uint64_t number : numbers) {
            const Atomic step{AtomicOp::compare_swap, 8, number + 1, number};
            request(lanes.at(shuffler() % 2), number, false,
                    {Record::update(8, step, false), add(1)}, first);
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
    ASSERT_EQ(paper.sent.size(), 3);
    EXPECT_EQ(paper.sent[2].head.to, 101);
    EXPECT_EQ(paper.sent[2].payload, Blob(8));
}

TEST_F(Serving, AStripeWaitsForNobodyAndNeverOverwritesNewerData) {
    const std::array lanes{open_lane(1, 0), open_lane(1, 1)};
    put_stripe(lanes[1], 1, 11);
    EXPECT_EQ(words[0], 11);
    put_stripe(lanes[1], 2, 22);
    put_stripe(lanes[0], 1, 11);
    EXPECT_EQ(words[0], 22);
    request(lanes[1], 3, true, {add(1)}, 3);
    put_stripe(lanes[0], 2, 22);
    EXPECT_EQ(words[0], 23);
}

TEST_F(Serving, AListIsScatteredAndGatheredByItsTable) {
    const std::uint64_t lane = open_lane(1);
    send_list(Kind::write_list, lane, 0, 2, {8, 8, 0, 8, 11, 22});
    EXPECT_THAT(words, testing::ElementsAre(22, 11));
    send_list(Kind::read, lane, 1, 0, {8, 8, 0, 8});
    Blob expected;
    Encoder{expected}(words[1], words[0]);
    EXPECT_EQ(paper.sent.back().payload, expected);
}

TEST_F(Serving, AListWithABadTableWritesNothing) {
    const std::uint64_t lane = open_lane(1);
    const std::vector<std::pair<std::size_t, std::vector<std::uint64_t>>> lists{
        {2, {0, 8, 16, 8, 11, 22}},          // the second is out of range
        {2, {0, 8, 8, UINT64_MAX, 11, 22}},  // or wraps around
        {2, {0, 8, 8, 8, 11}},               // too little data
        {1, {0, 8, 11, 22}},                 // too much
        {2, {0, 8, 8, 0, 11}},               // an empty extent
        {1, {0, 8}},                         // only a table
        {0, {11}},
        {std::size_t{1} << 60, {11}},
    };
    for (std::uint64_t number = 0; const auto& [extents, payload] : lists) {
        paper.sent.clear();
        send_list(Kind::write_list, lane, number++, extents, payload);
        ASSERT_EQ(paper.sent.size(), 1) << number;
        EXPECT_EQ(last_kind(), Kind::refusal) << number;
    }
    EXPECT_THAT(words, testing::ElementsAre(0, 0));
    send_list(Kind::read, lane, lists.size(), 0, {0, 8, 9, 8});
    EXPECT_EQ(last_kind(), Kind::refusal);
}

TEST_F(Serving, ASessionThatWasReplacedIsIgnoredAndKeepsItsLeases) {
    const std::uint64_t old_lane = open_lane(1);
    lease(old_lane, 0);
    open_lane(2, 0, {1});
    request(old_lane, 1, true, {add(1)}, 1);
    EXPECT_EQ(words[0], 0);

    engine->begin_revoke(*region);
    engine->poll(false, time);
    EXPECT_EQ(last_kind(), Kind::recall);
    EXPECT_FALSE(engine->try_finish_revoke(*region)) << "its transfers may be under way";
    tell(Head::of(Kind::give_back, old_lane), GiveBack{region->key.region, 77, true});
    EXPECT_TRUE(engine->try_finish_revoke(*region));
    EXPECT_FALSE(region->registration->has_retired_keys());
}

TEST_F(Serving, AKeyIsWithdrawnFromAHolderThatDoesNotAnswer) {
    lease(open_lane(1), 0);
    engine->begin_revoke(*region);
    EXPECT_FALSE(engine->try_finish_revoke(*region));
    time += timeout;
    EXPECT_TRUE(engine->try_finish_revoke(*region));
    EXPECT_EQ(region->registration->on(0), nullptr);
}

TEST_F(Serving, ARequestAfterALongSilenceCountsOnlyIfItIsSentAgain) {
    const std::uint64_t lane = open_lane(1);
    time += timeout;
    request(lane, 0, true, {add(1)});
    put_stripe(lane, 1, 5);
    EXPECT_EQ(words[0], 0);
    ASSERT_EQ(last_kind(), Kind::welcome);
    epoch = paper.sent.back().head.epoch;
    request(lane, 0, true, {add(1)});
    EXPECT_EQ(words[0], 1);
}

TEST_F(Serving, ASilentInitiatorGivesItsAddressBackAndMayReturn) {
    request(open_lane(1), 0, true, {add(1)});
    const std::uint64_t nonce = decode<Welcome>(welcome.payload).nonce;
    wait(5 * timeout);
    EXPECT_EQ(paper.addresses.size(), 1);
    wait(6 * timeout);
    EXPECT_TRUE(paper.addresses.empty());

    const std::uint64_t lane = open_lane(1);
    EXPECT_EQ(decode<Welcome>(welcome.payload).nonce, nonce);
    epoch = welcome.head.epoch;
    request(lane, 0, true, {add(1)});
    EXPECT_EQ(words[0], 1);
}

TEST_F(Serving, APeerThatCannotBeAcceptedIsToldOrAcceptedLater) {
    testing::internal::CaptureStderr();
    paper.unresolvable = {1, 51};
    greet(1);
    EXPECT_TRUE(paper.sent.empty()) << "there is no way to answer";
    paper.unresolvable.erase(1);
    greet(1);
    EXPECT_EQ(last_kind(), Kind::welcome);
    greet(2, 0, {}, 1);
    EXPECT_EQ(last_kind(), Kind::turned_away);
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::HasSubstr("cannot accept a peer: the table is full"));
}

TEST_F(Serving, RequestsBeyondTheWindowAreNotKept) {
    const std::uint64_t lane = open_lane(1);
    request(lane, widest_window, false, {add(1000)});
    for (std::uint64_t number = 0; number < widest_window; ++number)
        request(lane, number, false, {add(1)});
    EXPECT_EQ(words[0], widest_window);
}

TEST_F(Serving, AnAckWaitsForARideUnlessItIsAskedFor) {
    const std::uint64_t lane = open_lane(1);
    request(lane, 0, false, {add(1)});
    request(lane, 1, false, {add(1)});
    EXPECT_TRUE(paper.sent.empty());
    greet(1);
    request(lane, 2, false, {add(1)});
    request(lane, 3, true, {});
    ASSERT_EQ(paper.sent.size(), 2);
    for (std::uint64_t first = 0; const Sent& message : paper.sent) {
        EXPECT_EQ(message.head.ack_cookie, 100);
        EXPECT_EQ(message.head.ack_first, std::exchange(first, 2));
        EXPECT_EQ(message.head.acked, 0b11);
    }
}

// Otherwise an ack that overtook the refusal would pass it off as a success.
TEST_F(Serving, ARefusedBatchChangesNothingAndIsInNoAck) {
    const std::uint64_t lane = open_lane(1);
    const std::array bad{Record::get(9, 8), Record::update(4, {AtomicOp::add, 8, 1}, false),
                         Record::region(1000), Record::active_message(1, {})};
    std::uint64_t number = 0;
    for (const Record& record : bad) {
        request(lane, number++, false, {add(1), record});
        EXPECT_EQ(last_kind(), Kind::refusal);
    }
    request(lane, number++, false, std::vector(40, Record::get(0, 16)));
    EXPECT_EQ(last_kind(), Kind::refusal);
    request(lane, number, true, {add(2)});
    EXPECT_EQ(words[0], 2);
    EXPECT_EQ(paper.sent.back().head.ack_first, number);
}

TEST_F(Serving, WindowsNarrowAsSessionsComeAndWidenAsTheyGo) {
    std::vector<std::uint64_t> lanes;
    for (std::uint64_t sessions = 1; sessions <= 300; ++sessions) {
        lanes.push_back(open_lane(sessions));
        EXPECT_LE(welcome.head.window * sessions, std::max<std::size_t>(512, 2 * sessions));
    }
    for (const std::uint64_t lane : lanes) tell(Head::of(Kind::goodbye, lane), Goodbye{true});
    open_lane(1000);
    EXPECT_EQ(welcome.head.window, widest_window);
}

}  // namespace
}  // namespace farside::rma
