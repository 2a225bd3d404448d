// The TCP rail on networks as clusters, clouds and containers have them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shell.hpp"

namespace farside {
namespace {

Outcome move_pages_over(const std::string& layout) {
    return shell("isolated layout $BUILD/examples/cache_pages " + layout);
}

class Layouts : public testing::TestWithParam<const char*> {};

TEST_P(Layouts, NeedNoMoreSettingsThanTheyMust) {
    EXPECT_EQ(move_pages_over(GetParam()), (Outcome{0, "", ""}));
}

INSTANTIATE_TEST_SUITE_P(, Layouts,
                         testing::Values("nat", "published-port", "dual-stack", "link-local",
                                         "second-address", "misleading-subnet", "one-subnet",
                                         "open-ports", "open-ports-ofi", "one-port-ofi"));

TEST(DeadEnds, AreListedWithWhatHappenedAtEach) {
    using testing::ContainsRegex;
    EXPECT_THAT(move_pages_over("walled").err,
                testing::AllOf(ContainsRegex("10.1.0.2:[0-9]+: no answer"),
                               ContainsRegex("10.1.0.3:[0-9]+: Connection refused")));
}

TEST(DeadEnds, AreAvoidedByNamingASubnet) {
    EXPECT_EQ(with_two_hosts("FARSIDE_RAILS='*@10.1.1.0/24' ip netns exec a farside info | grep -o "
                             "'[a-z0-9]* (farside-tcp)'")
                  .out,
              "rail1 (farside-tcp)\n");
}

TEST(DeadEnds, ARangeOfPortsThatIsTooSmallIsNamed) {
    for (const std::string transport : {"tcp", "ofi"}) {
        expect_one_message(shell("FARSIDE_PORTS=20000-20001 FARSIDE_TRANSPORT=" + transport +
                                 " oshrun -n 3 scenarios hello"),
                           1, ".*every port of FARSIDE_PORTS=20000-20001 is taken");
    }
}

}  // namespace
}  // namespace farside
