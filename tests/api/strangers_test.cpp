// What an engine is sent by those who have no key, on the rails that the test itself has opened.

#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "base/clock.hpp"
#include "pair.hpp"
#include "rma/batch.hpp"
#include "rma/messages.hpp"
#include "transport/ofi/endpoint.hpp"
#include "transport/rails.hpp"

namespace farside {
namespace {

class Strangers : public testing::Test, protected RailEvents {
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

    void on_message(Rail& /*rail*/, ByteView message, os::Fd /*file*/) override {
        answers.emplace_back(message.begin(), message.end());
    }
    void on_transfer(std::uint64_t /*serial*/, std::string_view /*error*/) override {}
    void on_lost(Rail& /*rail*/, Destination /*to*/, std::string_view /*why*/) override {}

    void send(Rail& rail, const Blob& message) {
        const Destination to = rail.resolve(door.endpoint);
        const Deadline deadline = soon();
        while (!rail.send(to, std::array{ByteView(message)}, -1) && Clock::now() < deadline)
            rail.poll(*this);
        while (rail.sending() && Clock::now() < deadline) rail.poll(*this);
    }
    void await_answers(Rail& rail, std::size_t count) {
        for (const Deadline deadline = soon(); answers.size() < count && Clock::now() < deadline;)
            rail.poll(*this);
        ASSERT_EQ(answers.size(), count);
    }

    Engine victim = need(Engine::open());
    Region region = need(victim.allocate(large));
    Address address = Address::unpack(victim.address());
    RailAddress door = address.rails[0];
    std::vector<Blob> answers;
    std::vector<os::Fd> left_open;
};

TEST_F(Strangers, NoiseAndRequestsWithoutItsSecretsAreDropped) {
    using namespace rma;
    const Rails rails = Rails::discover(Settings::read(environ));
    Rail& rail = *rails.open[0];
    const Blob data = noise(100);
    const auto put = [&](std::uint64_t token, std::uint64_t id, std::size_t offset) {
        Batch batch(400);
        batch.try_add(id, Record::put(offset, data.data(), data.size()), nullptr);
        return Message{token, Records{{answers.size() - 1, 0}, true}, batch.records()}.encode();
    };
    const std::uint64_t id = Key::unpack(region.key()).region;
    for (std::size_t seed = 0; seed < 200; ++seed) send(rail, noise(1 + (seed * 2), seed));
    send(rail, Message{address.engine + 1, Hello{1, 1, 0, rail.info().address.endpoint}}.encode());
    send(rail, Message{address.engine, Hello{2, 2, 0, data}}.encode());
    send(rail, put(address.engine, id, 0));

    // Knowing the address gets an answer, and no more.
    send(rail, Message{address.engine, Hello{3, 3, 0, rail.info().address.endpoint}}.encode());
    ASSERT_NO_FATAL_FAILURE(await_answers(rail, 1));
    const std::uint64_t token = std::get<Welcome>(Message::decode(answers[0]).body).token;
    Blob cut_short = put(token, id, 0);
    cut_short.pop_back();
    send(rail, cut_short);
    for (const auto& [guess, offset] : {std::pair{id + 1, 0UL}, {id, large - 1}}) {
        const std::size_t earlier = answers.size();
        send(rail, put(token, guess, offset));
        ASSERT_NO_FATAL_FAILURE(await_answers(rail, earlier + 1));
        EXPECT_NE(std::get<Reply>(Message::decode(answers.back()).body).fault, Fault::none);
    }
}

TEST_F(Strangers, ARailClosesWithAnswersUnread) {
    using namespace rma;
    const Rails rails = Rails::discover(Settings::read(environ));
    Rail& rail = *rails.open[0];
    const Blob hello =
        Message{address.engine, Hello{3, 3, 0, rail.info().address.endpoint}}.encode();
    send(rail, hello);
    ASSERT_NO_FATAL_FAILURE(await_answers(rail, 1));
    for (int left = 4; left > 0; --left)
        EXPECT_TRUE(rail.send(rail.resolve(door.endpoint), std::array{ByteView(hello)}, -1));
    std::this_thread::sleep_for(200ms);
}

TEST_F(Strangers, AnOversizedMessageIsDropped) {
    Blob huge = noise(door.max_message + 30'000);
    if (!on_network()) {
        send(*Rails::discover(Settings::read(environ)).open[0], huge);
        return;
    }
    if (door.ip.empty()) GTEST_SKIP() << "the strict provider aborts on one";
    if (door.family.starts_with("verbs")) GTEST_SKIP() << "one crashes libfabric 1.17's ofi_rxm";
    // Our own rails would not send it.
    const ofi::Libfabric library(Settings::read(environ).libfabric);
    const ofi::Info hints = library.own(library.dupinfo(nullptr));
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    const std::string ip = door.ip.text().substr(0, door.ip.text().find('/'));
    hints->fabric_attr->prov_name = strdup(door.family.c_str());
    fi_info* list = nullptr;
    ASSERT_EQ(library.getinfo(library.api, ip.c_str(), nullptr, FI_SOURCE, hints.get(), &list), 0);
    ofi::Endpoint endpoint(library, *library.own(list));
    const auto memory = endpoint.register_memory(huge, {}, FI_SEND);
    fi_addr_t to = 0;
    ASSERT_EQ(fi_av_insert(endpoint.av(), door.endpoint.data(), 1, &to, 0, nullptr), 1);
    fi_context2 context{};
    fi_cq_msg_entry entry{};
    ssize_t result = -FI_EAGAIN;
    for (const Deadline end = soon(); result == -FI_EAGAIN && Clock::now() < end;) {
        fi_cq_read(endpoint.cq(), &entry, 1);
        result = fi_send(endpoint.ep(), huge.data(), huge.size(), memory->descriptor, to, &context);
    }
    ASSERT_EQ(result, 0);
    for (const Deadline end = Clock::now() + 300ms; Clock::now() < end;)
        fi_cq_read(endpoint.cq(), &entry, 1);
}

TEST_F(Strangers, ConnectionsThatSpeakAnotherProtocolAreDropped) {
    if (door.ip.empty() || door.family.starts_with("verbs"))
        GTEST_SKIP() << "this rail has no port";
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
