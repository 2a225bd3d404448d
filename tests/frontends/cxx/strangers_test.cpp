// What an engine is sent by those who have no key, on the rails that the test itself has opened.

#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "base/clock.hpp"
#include "os/net/message_socket.hpp"
#include "pair.hpp"
#include "rma/wire/batch.hpp"
#include "rma/wire/message.hpp"
#include "transport/ofi/address_vector.hpp"
#include "transport/ofi/port.hpp"
#include "transport/rails.hpp"
#include "transport/tcp/name.hpp"

namespace farside {
namespace {

class Strangers : public testing::Test, protected EndpointEvents {
  protected:
    void TearDown() override {
        EXPECT_TRUE(same(contents(region), Blob(large)));
        const Engine caller = need(Engine::open());
        const Blob data = noise(large);
        const RemoteRegion remote =
            need(need(caller.add_peer(victim.address())).unpack(region.key()));
        EXPECT_TRUE(ends(caller.new_stream().put(remote, 0, data.data(), large)));
        EXPECT_TRUE(same(contents(region), data));
    }

    std::optional<Places> place(ByteView /*head*/, std::size_t /*payload_bytes*/,
                                std::size_t /*arrived*/) override {
        return std::nullopt;
    }
    void on_placed(ByteView /*head*/) override {}
    void on_message(ByteView message, int /*file*/) override {
        answers.emplace_back(message.begin(), message.end());
    }
    void on_immediate(std::uint32_t /*data*/) override {}
    void on_done(void* /*context*/, std::string_view /*error*/) override {}
    void on_lost(Destination /*to*/, std::string_view /*why*/) override {}

    void send(const Blob& message) {
        const Destination to = endpoint->resolve(door.endpoint);
        const Deadline deadline = soon();
        while (endpoint->send(to, {message, {}}) == Post::retry && Clock::now() < deadline)
            endpoint->poll(*this);
        while (endpoint->sending() && Clock::now() < deadline) endpoint->poll(*this);
    }
    void await_answers(std::size_t count) {
        for (const Deadline deadline = soon(); answers.size() < count && Clock::now() < deadline;)
            endpoint->poll(*this);
        ASSERT_EQ(answers.size(), count);
    }
    static Blob message(rma::Head head, ByteView payload) {
        head.payload_bytes = static_cast<std::uint32_t>(payload.size());
        return Outgoing{head.bytes(), payload}.joined();
    }
    static Blob hello(std::uint64_t engine, std::uint64_t id, ByteView name) {
        Blob payload;
        return message(rma::Head::of(rma::Kind::hello, engine),
                       rma::encode(rma::Hello{id, id, UINT32_MAX, {}, name, {}, {}}, payload));
    }

    Rails rails = Rails::discover(Settings::read(environ));
    std::unique_ptr<Endpoint> endpoint = rails.open.at(0)->open_endpoint();
    Engine victim = need(Engine::open());
    Region region = need(victim.allocate(large));
    Address address = Address::unpack(victim.address());
    RailAddress door = address.rails[0];
    std::vector<Blob> answers;
    std::vector<os::Fd> left_open;
};

TEST_F(Strangers, NoiseAndRequestsWithoutItsSecretsAreDropped) {
    using namespace rma;
    const Blob data = noise(100);
    const auto put = [&](std::uint64_t token, std::uint64_t id, std::size_t offset) {
        Batch batch;
        batch.reset(400, recycled::Pool::common());
        batch.try_add(id, Record::put(offset, data.data(), data.size()), nullptr);
        return message(Head::of(Kind::batch, token, answers.size() - 1), batch.records());
    };
    const std::uint64_t id = Key::unpack(region.key()).region;
    for (std::size_t seed = 0; seed < 200; ++seed) send(noise(1 + (seed * 2), seed));
    send(hello(address.engine + 1, 1, endpoint->name()));
    send(hello(address.engine, 2, data));
    send(put(address.engine, id, 0));

    // Knowing the address gets an answer, and no more.
    send(hello(address.engine, 3, endpoint->name()));
    ASSERT_NO_FATAL_FAILURE(await_answers(1));
    const std::uint64_t token =
        decode<Welcome>(ByteView(answers[0]).subspan(Head::usual_size)).token;
    Blob cut_short = put(token, id, 0);
    cut_short.pop_back();
    send(cut_short);
    for (const auto& [guess, offset] : {std::pair{id + 1, 0UL}, {id, large - 1}}) {
        const std::size_t earlier = answers.size();
        send(put(token, guess, offset));
        ASSERT_NO_FATAL_FAILURE(await_answers(earlier + 1));
        EXPECT_EQ(Head::read(answers.back(), answers.back().size()).value_or(Head()).kind,
                  Kind::refusal);
    }
}

TEST_F(Strangers, ARailClosesWithAnswersUnread) {
    const Blob greeting = hello(address.engine, 3, endpoint->name());
    send(greeting);
    ASSERT_NO_FATAL_FAILURE(await_answers(1));
    for (int left = 4; left > 0; --left)
        endpoint->send(endpoint->resolve(door.endpoint), {greeting, {}});
    std::this_thread::sleep_for(200ms);
}

TEST_F(Strangers, AnOversizedMessageIsDropped) {
    Blob huge = noise(door.max_message + 30'000);
    if (!on_network()) {
        EXPECT_TRUE(os::send_message(left_open.emplace_back(os::connect_to(door.endpoint)).get(),
                                     huge, {}));
        return;
    }
    if (door.family == tcp::family) {
        send(huge);
        return;
    }
    if (door.ip.empty()) GTEST_SKIP() << "the strict provider aborts on one";
    if (door.family.starts_with("verbs")) GTEST_SKIP() << "one crashes libfabric 1.17's ofi_rxm";
    // Our own rails would not send it.
    auto& domain = dynamic_cast<ofi::FabricDomain&>(*rails.open[0]);
    ofi::AddressVector addresses(domain);
    const ofi::Port port(domain, addresses.get(), false);
    const Destination to = addresses.resolve(door.endpoint, door.endpoint);
    fi_context2 context{};
    fi_cq_data_entry entry{};
    ssize_t result = -FI_EAGAIN;
    for (const Deadline end = soon(); result == -FI_EAGAIN && Clock::now() < end;) {
        fi_cq_read(port.cq(), &entry, 1);
        result = fi_send(port.ep(), huge.data(), huge.size(), nullptr, to, &context);
    }
    ASSERT_EQ(result, 0);
    for (const Deadline end = Clock::now() + 300ms; Clock::now() < end;)
        fi_cq_read(port.cq(), &entry, 1);
}

TEST_F(Strangers, ConnectionsThatSpeakAnotherProtocolAreDropped) {
    if (door.ip.empty() || door.family.starts_with("verbs"))
        GTEST_SKIP() << "this rail has no port";
    if (door.family == tcp::family) GTEST_SKIP() << "this rail has tests of its own for that";
    if (door.family.starts_with("udp"))
        GTEST_SKIP() << "a stray datagram crashes libfabric's ofi_rxd";
    for (const std::size_t bytes : {0UL, 1UL, 7UL, 64UL, 1000UL, 60'000UL}) {
        os::Fd& stranger = left_open.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
        ASSERT_EQ(connect(stranger.get(), reinterpret_cast<const sockaddr*>(door.endpoint.data()),
                          sizeof(sockaddr_in)),
                  0);
        const Blob junk = noise(bytes, bytes);
        ::send(stranger.get(), junk.data(), junk.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}

}  // namespace
}  // namespace farside
