#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/bytes.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "transport/tcp/discovery.hpp"

namespace farside::tcp {
namespace {

// Two endpoints on loopback, which only the test polls.
class TcpEndpoints : public testing::Test, public EndpointEvents {
  protected:
    TcpEndpoints() {
        Settings settings;
        settings.rails = {"lo"};
        discover(settings, rails_);
        server = rails_.open.at(0)->open_endpoint();
        client = rails_.open.at(0)->open_endpoint();
    }

    static bool wakes(Endpoint& endpoint, int milliseconds) {
        pollfd waker{endpoint.prepare_to_wait(), POLLIN, 0};
        return waker.fd < 0 || ::poll(&waker, 1, milliseconds) == 1;
    }

    std::optional<Places> place(ByteView /*head*/, std::size_t /*bytes*/,
                                std::size_t arrived) override {
        if (destination.empty()) return {};
        rest_ = destination.subspan(arrived);
        return Places(&rest_, 1);
    }
    void on_placed(ByteView /*head*/) override {}
    void on_message(ByteView message, int /*file*/) override {
        messages.emplace_back(message.begin(), message.end());
    }
    void on_immediate(std::uint32_t /*data*/) override {}
    void on_done(void* /*context*/, std::string_view /*error*/) override {}
    void on_lost(Destination /*destination*/, std::string_view why) override {
        ADD_FAILURE() << why;
    }

    std::unique_ptr<Endpoint> server;
    std::unique_ptr<Endpoint> client;
    std::vector<Blob> messages;
    os::Bytes destination;  // of a payload

  private:
    Rails rails_;
    os::Bytes rest_;
};

// While it lasts, no descriptor can be opened.
class DescriptorsUsedUp {
  public:
    DescriptorsUsedUp() {
        ::getrlimit(RLIMIT_NOFILE, &usual_);
        const auto lowest_free =
            static_cast<rlim_t>(os::Fd(::open("/", O_RDONLY | O_CLOEXEC)).get());
        const rlimit reached{lowest_free, usual_.rlim_max};
        ::setrlimit(RLIMIT_NOFILE, &reached);
    }
    DescriptorsUsedUp(const DescriptorsUsedUp&) = delete;
    DescriptorsUsedUp& operator=(const DescriptorsUsedUp&) = delete;
    ~DescriptorsUsedUp() { ::setrlimit(RLIMIT_NOFILE, &usual_); }

  private:
    rlimit usual_{};
};

TEST_F(TcpEndpoints, AServerOutOfDescriptorsSaysSoSleepsAndRecovers) {
    constexpr int patience_ms = 60'000;
    const Blob message(8, std::byte{1});
    client->send(client->resolve(server->name()), {message, {}});
    ASSERT_TRUE(wakes(*client, patience_ms));
    client->poll(*this);
    ASSERT_TRUE(wakes(*server, patience_ms));
    std::string error;
    try {
        const DescriptorsUsedUp used_up;
        server->poll(*this);
    } catch (const Error& refusal) {
        error = refusal.what();
    }
    EXPECT_THAT(error, testing::HasSubstr("ulimit -n"));
    EXPECT_FALSE(wakes(*server, 0));

    server->tick();
    for (const auto end = Clock::now() + 1min; messages.empty() && Clock::now() < end;) {
        server->poll(*this);
        client->poll(*this);
    }
    EXPECT_THAT(messages, testing::ElementsAre(message));
}

// To close the connection instead would have the engine ask for the same bytes for ever.
TEST_F(TcpEndpoints, ABufferThatCannotBeWrittenFaults) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const Blob message(MiB);
    const os::Mapping buffer = os::Mapping::try_allocate(MiB);
    destination = buffer.range().first(MiB - head_bytes);
    ASSERT_EQ(::mprotect(buffer.data() + (MiB / 2), MiB / 2, PROT_READ), 0);
    const auto receive = [&] {
        client->send(client->resolve(server->name()), {message, {}});
        for (const auto end = Clock::now() + 1min; Clock::now() < end;) {
            server->poll(*this);
            client->poll(*this);
        }
    };
    EXPECT_DEATH(receive(), "");
}

}  // namespace
}  // namespace farside::tcp
