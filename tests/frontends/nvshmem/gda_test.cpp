// NVSHMEM's direct path as users meet it: who chooses it, what it carries, and how it fails.

#include "tools/check.hpp"

namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

Outcome dispatch(const std::string& device, const std::string& before_program = "") {
    return shell("FARSIDE_TRANSPORT=ofi FARSIDE_GDA=1 DOUBLE_WITHOUT_FLUSH=1 efa-host " + device +
                 " -- oshrun -n 2 " + before_program + " moe-on-threads");
}

TEST(EfaDirectPath, CarriesAllOfADispatchsPayload) {
    for (const std::string asking : {"", "-u FARSIDE_GDA NVSHMEM_IB_ENABLE_IBGDA=true"}) {
        const Outcome outcome = dispatch("", "env " + asking + " FARSIDE_STATS=1");
        EXPECT_EQ(outcome.status, 0) << outcome;
        for (const std::string pe : {"0", "1"}) {
            EXPECT_THAT(outcome.err,
                        HasSubstr("PE " + pe + ": stats: kernels, directly: 8 transfers"));
            EXPECT_THAT(
                outcome.err,
                HasSubstr("PE " + pe + ": stats: kernels, by the proxy: 0 transfers, 0 bytes"));
        }
    }
}

TEST(EfaDirectPath, IsOffUnlessAskedFor) {
    for (const std::string setting :
         {"-u FARSIDE_GDA", "FARSIDE_GDA=0 NVSHMEM_IB_ENABLE_IBGDA=1"}) {
        EXPECT_THAT(dispatch("", "env " + setting + " FARSIDE_STATS=1").err,
                    HasSubstr("PE 0: stats: kernels, by the proxy: 8 transfers, 32768 bytes"));
    }
}

TEST(EfaDirectPath, AllUseTheProxyIfOneLacksIt) {
    const auto on_pe_1 = [](const std::string& setting) {
        return "sh -c '[ $FARSIDE_PE = 0 ] || export " + setting + "; exec $0'";
    };
    expect_one_message(dispatch("", on_pe_1("FARSIDE_GDA=0")), 0,
                       "warning: all kernels use the proxy.*on PE 1, FARSIDE_GDA is not set");
    expect_one_message(dispatch("", on_pe_1("DOUBLE_WITHOUT_PINNING=1")), 0,
                       "warning: all kernels use the proxy.*on PE 1, .*PeerMappingOverride");
    expect_one_message(dispatch("", "env -u DOUBLE_WITHOUT_FLUSH"), 0,
                       "warning: all kernels use the proxy.*the GPU keeps no order");
    expect_one_message(dispatch("--fabric efa"), 0,
                       "warning: all kernels use the proxy.*efa-direct");
    EXPECT_THAT(shell("efa-host --fabric efa -- farside info").out,
                ContainsRegex("FARSIDE_GDA.: no rail lends its queues"));
    EXPECT_THAT(shell("efa-host -- farside info").out, HasSubstr("these rails allow it"));
}

// The engine carries on through the other NIC.
TEST(EfaDirectPath, AFaultyNicEndsTheJob) {
    for (const auto& [fault, cause] : {std::pair("--failing", "it does not answer .status 13"),
                                       std::pair("--silent", "it has not answered within")}) {
        const Outcome outcome = dispatch(std::string(fault) + " 1", "env FARSIDE_TIMEOUT=2");
        EXPECT_EQ(outcome.status, 1) << outcome;
        EXPECT_THAT(
            outcome.err,
            ContainsRegex(std::string("PE . cannot be reached through efa1-rdm: ") + cause));
    }
}

}  // namespace
