// What an engine asks of any endpoint, on the first rail that the environment gives.

#include "transport/rails.hpp"

#include "base/clock.hpp"
#include "pair.hpp"

namespace farside {
namespace {

class Endpoints : public testing::Test, private EndpointEvents {
  protected:
    static Rails open() {
        Settings settings = Settings::read(environ);
        settings.accepts_lingering_transfers = true;
        return Rails::discover(settings);
    }

    // Polls both ends until done() or a long time.
    bool poll_until(const std::function<bool()>& done) {
        for (const Deadline end = soon(); Clock::now() < end; near->poll(*this), far->poll(*this)) {
            if (done()) return true;
        }
        return false;
    }

    Rails near_rails = open();
    Rails far_rails = open();
    const RailInfo& info = near_rails.open.at(0)->info();
    std::unique_ptr<Endpoint> near = near_rails.open[0]->open_endpoint();
    std::unique_ptr<Endpoint> far = far_rails.open[0]->open_endpoint();
    Destination to = near->resolve(far->name());

    Blob home;  // for a payload of that size
    std::vector<Blob> heads;
    std::vector<Blob> messages;
    std::vector<void*> let_go;
    std::vector<std::uint32_t> immediates;

  private:
    os::Bytes rest_;

    std::optional<Places> place(ByteView /*head*/, std::size_t payload_bytes,
                                std::size_t arrived) override {
        if (payload_bytes != home.size()) return std::nullopt;
        rest_ = os::Bytes(home).subspan(arrived);
        return Places(&rest_, 1);
    }
    void on_placed(ByteView head) override { heads.emplace_back(head.begin(), head.end()); }
    void on_message(ByteView message, int /*file*/) override {
        messages.emplace_back(message.begin(), message.end());
    }
    void on_immediate(std::uint32_t data) override { immediates.push_back(data); }
    void on_done(void* context, std::string_view error) override {
        EXPECT_EQ(error, "");
        let_go.push_back(context);
    }
    void on_lost(Destination /*destination*/, std::string_view why) override { FAIL() << why; }
};

TEST_F(Endpoints, AShortMessageIsCopiedAtOnce) {
    const Blob original = noise(40);
    Blob data = original;
    const Outgoing message{ByteView(data).first(8), ByteView(data).subspan(8)};
    ASSERT_TRUE(poll_until([&] { return near->send(to, message) == Post::done; }));
    std::ranges::fill(data, std::byte{0});
    ASSERT_TRUE(poll_until([&] { return !messages.empty(); }));
    EXPECT_EQ(messages[0], original);
}

TEST_F(Endpoints, ALongPayloadGoesToItsPlaceAndIsThenLetGo) {
    const Blob head = noise(farside::EndpointEvents::head_bytes);
    const Blob payload = noise(info.address.max_message - head.size(), 2);
    home.resize(payload.size());
    Post post = Post::retry;
    ASSERT_TRUE(
        poll_until([&] { return (post = near->send(to, {head, payload, &home})) != Post::retry; }));
    EXPECT_EQ(post == Post::posted, info.lingers) << "sockets gather, and the others copy";
    ASSERT_TRUE(
        poll_until([&] { return !heads.empty() && (post == Post::done || !let_go.empty()); }));
    EXPECT_THAT(heads, testing::ElementsAre(head));
    EXPECT_TRUE(same(home, payload));
}

TEST_F(Endpoints, ImmediateDataFollowsItsWrite) {
    if (!info.takes_immediates) GTEST_SKIP() << "this rail has none";
    Blob source = noise(20'000);
    Blob sink(source.size());
    const auto near_memory = near_rails.open[0]->register_memory(source, {}, false);
    const auto far_memory = far_rails.open[0]->register_memory(sink, {}, true);
    if (!near->origin().name.empty()) far->resolve(near->origin().name);
    const std::array pieces{Piece{source.data(), 0, source.size()}};
    const Transfer write{
        true,  pieces,    near_memory->descriptor, far_memory->base, far_memory->key,
        &sink, 0xfeed0001};
    ASSERT_TRUE(poll_until([&] { return near->transfer(to, write) == 1; }));
    ASSERT_TRUE(poll_until([&] { return !immediates.empty(); }));
    EXPECT_TRUE(same(sink, source));
    EXPECT_THAT(immediates, testing::ElementsAre(0xfeed0001));
    EXPECT_TRUE(poll_until([&] { return !let_go.empty(); }));
}

TEST_F(Endpoints, APeerThatWasReleasedIsReachedAgain) {
    const Blob data = noise(300);
    for (std::size_t round = 1; round <= 3; ++round) {
        ASSERT_TRUE(poll_until([&] { return near->send(to, {data, {}}) == Post::done; }));
        ASSERT_TRUE(poll_until([&] { return messages.size() == round && !near->sending(); }));
        near->release(to);
        to = near->resolve(far->name());
    }
}

}  // namespace
}  // namespace farside
