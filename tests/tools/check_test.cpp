// `farside check` over TCP. efa_test.cpp has its other faults.

#include "check.hpp"

namespace {

using testing::HasSubstr;

TEST(ClusterCheck, AHealthyPairPassesOnEachLane) {
    const Outcome outcome = with_two_hosts("FARSIDE_RAILS='rail*' across ab farside check");
    EXPECT_EQ(outcome.status, 0) << outcome;
    for (const char* text : {"rail0 -> rail0", "rail1 -> rail1", "all at once",
                             "host, the program's own", "No problem was found."})
        EXPECT_THAT(outcome.out, HasSubstr(text));
}

TEST(ClusterCheck, AFirewallOnOneRailIsNamed) {
    const Outcome outcome = with_two_hosts(R"(
        PATH=$PATH:/usr/sbin ip netns exec b iptables -A INPUT -i rail1 -p tcp -j DROP
        FARSIDE_RAILS='rail*' FARSIDE_TIMEOUT=2 across ab farside check --json)");
    EXPECT_THAT(problems_in(outcome), testing::ElementsAre("no answer")) << outcome;
    EXPECT_THAT(outcome.out, testing::ContainsRegex("rail1 -> rail1: [^\n]*firewall"));
    EXPECT_THAT(outcome.out, testing::Not(HasSubstr("rail0 -> rail0: ")));
}

TEST(ClusterCheck, AloneItSaysHowToStartIt) {
    expect_one_message(shell("farside check"), 1, ".*srun");
}

}  // namespace
