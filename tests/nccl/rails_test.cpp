// Two TCP rails, from the host `a` of scripts/two-hosts to `b`.

#include <cstdlib>

#include "echo.hpp"
#include "pipe.hpp"

namespace harness {
namespace {

std::size_t sent_on(const std::string& rail) {
    std::size_t bytes = 0;
    std::ifstream("/sys/class/net/" + rail + "/statistics/tx_bytes") >> bytes;
    return bytes;
}

class TwoRails : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, TwoRails, testing::Values(0, 1));

TEST_P(TwoRails, BothCarryAMessageAndOneMayBeCutInTheMiddleOfIt) {
    if (!std::filesystem::exists("/sys/class/net/rail0"))
        GTEST_SKIP() << "it needs scripts/two-hosts";
    const std::string rail = "rail" + std::to_string(GetParam());
    const Net net(shared_plugins()[0], 11 + GetParam());
    EXPECT_THAT(net.properties(0).name,
                testing::AnyOf("farside-rail0+rail1", "farside-rail1+rail0"));
    Echo echo(net, {"ip", "netns", "exec", "b"});
    const auto set_link = [&](const char* state) {
        EXPECT_EQ(std::system(("ip link set " + rail + " " + state).c_str()),
                  0);  // NOLINT(cert-env33-c)
    };
    // So slow that the cut cannot come too late.
    const auto shape = [&](const char* change) {
        EXPECT_EQ(std::system(("tc qdisc " + std::string(change) + " dev " + rail +
                               " root tbf rate 1mbit burst 64k latency 1s")
                                  .c_str()),
                  0);  // NOLINT(cert-env33-c)
    };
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
    EXPECT_THAT(take_log(), testing::Contains(testing::ContainsRegex("^WARN .* over " + rail)));
    shape("delete");
    set_link("up");
}

}  // namespace
}  // namespace harness
