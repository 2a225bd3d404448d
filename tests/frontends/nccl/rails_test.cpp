// Two TCP rails, from the host `a` of scripts/two-hosts to `b`.

#include <sched.h>

#include <cstdlib>
#include <future>

#include "echo.hpp"
#include "ranks.hpp"

namespace harness {
namespace {

std::size_t sent_on(const std::string& rail) {
    std::size_t bytes = 0;
    std::ifstream("/sys/class/net/" + rail + "/statistics/tx_bytes") >> bytes;
    return bytes;
}

class TwoRails : public testing::TestWithParam<int> {
  protected:
    void SetUp() override {
        if (!std::filesystem::exists("/sys/class/net/rail0"))
            GTEST_SKIP() << "it needs scripts/two-hosts";
    }
    static void run(const std::string& command) {
        EXPECT_EQ(std::system(command.c_str()), 0) << command;  // NOLINT(cert-env33-c)
    }
    void set_link(const char* state) const { run("ip link set " + rail + " " + state); }
    // So slow that the cut cannot come too late.
    void shape(const std::string& change) const {
        run("tc qdisc " + change + " dev " + rail + " root tbf rate 1mbit burst 64k latency 1s");
    }
    void expect_warning_and_mend() const {
        EXPECT_THAT(take_log(), testing::Contains(testing::ContainsRegex("^WARN .* over " + rail)));
        shape("delete");
        set_link("up");
    }

    const std::string rail = "rail" + std::to_string(GetParam());
};
INSTANTIATE_TEST_SUITE_P(, TwoRails, testing::Values(0, 1));

TEST_P(TwoRails, BothCarryAMessageAndOneMayBeCutInTheMiddleOfIt) {
    const Net net(shared_plugins()[0], 11 + GetParam());
    EXPECT_THAT(net.properties(0).name,
                testing::AnyOf("farside-rail0+rail1", "farside-rail1+rail0"));
    Echo echo(net, {"ip", "netns", "exec", "b"});
    for (std::size_t round = 0; round < 5; ++round) {
        std::ranges::copy(noise(Echo::room, round), echo->out.begin());
        const std::size_t before = sent_on(rail);
        if (round == 2) shape("add");
        void* const answer = echo->receive(Echo::room);
        void* const sending = echo->send(Echo::room);
        if (round == 2) {
            retry([&] { return sent_on(rail) > before + 30'000; });
            ASSERT_FALSE(net.test(answer));
            set_link("down");
        }
        echo->finish(sending);
        ASSERT_EQ(echo->finish(answer), Echo::room);
        ASSERT_TRUE(same(echo->in, echo->out));
        if (round == 1) {
            EXPECT_GT(sent_on(rail), before + 100'000);
        }
    }
    expect_warning_and_mend();
}

// A thread's sockets are in its own network namespace, and so are those of the threads it starts.
void* start_plugin_on_host_b() {
    return std::async(std::launch::async,
                      [] {
                          const std::unique_ptr<FILE, int (*)(FILE*)> other(
                              std::fopen("/run/netns/b", "re"), std::fclose);
                          EXPECT_EQ(setns(fileno(other.get()), CLONE_NEWNET), 0);
                          return start_plugin();
                      })
        .get();
}

TEST_P(TwoRails, SignalsKeepTheirOrderWhenOneIsCut) {
    Ranks ranks({start_plugin(), start_plugin_on_host_b()});
    ranks.check_signals(5, [&](std::size_t round) {
        if (round == 1) shape("add");
        if (round == 2) set_link("down");
    });
    expect_warning_and_mend();
}

}  // namespace
}  // namespace harness
