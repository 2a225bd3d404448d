// Whole programs on the emulated EFA.

#include <fmt/format.h>

#include "tools/check.hpp"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// libfabric's own test, which knows nothing of us.
TEST(EfaDevice, PassesFiPingpong) {
    if (sanitized) GTEST_SKIP() << "a sanitized library needs a sanitized program";
    for (const std::string fabric : {"efa", "efa-direct"}) {
        for (const std::string writes_rings : {"0", "1"}) {
            const Outcome outcome =
                shell(fmt::format("export PINGPONG_FABRIC={} FI_EFA_USE_DATA_PATH_DIRECT={}",
                                  fabric, writes_rings) +
                      R"(
                cat >both <<'END'
                run() {
                    LD_PRELOAD="$FARSIDE_LIBFABRIC $SOURCE/build/libfabric/lib/libfabric.so.1" \
                        FI_EFA_ENABLE_SHM_TRANSFER=0 \
                        timeout 20 fi_pingpong -p efa -e rdm -c -I 3 "$@"
                }
                run >/dev/null &
                while [[ -z $(ss -Hltn) ]] && kill -0 $!; do sleep 0.01; done
                run 127.0.0.1 && wait $!
END
                efa-host -- bash both)");
            EXPECT_EQ(outcome.status, 0) << fabric << writes_rings << outcome;
            EXPECT_THAT(outcome.out, testing::ContainsRegex("4k +3 +=3"));
            EXPECT_EQ(outcome.out.find("\n1m ") != std::string::npos, fabric == "efa")
                << "efa-direct takes no message that is longer than a packet";
        }
    }
}

TEST(EfaRails, HaveTheSpeedThatSysfsGives) {
    const Outcome outcome = shell("efa-host --megabits 400000 -- farside info --json");
    const auto rails = nlohmann::json::parse(outcome.out)["rails"];
    EXPECT_EQ(rails.back()["name"], "efa1-rdm");
    EXPECT_EQ(rails.back()["megabytes_per_second"], 50'000);
}

TEST(EfaRails, ThoseThatTheLockLimitCostsGetOneWarning) {
    const std::string under = "efa-host --nics 32 --keep-lock-limit -- bash -c 'ulimit -l ";
    const std::string program = "; open-engine'";
    expect_one_message(shell(under + "4096" + program), 0,
                       "warning: .*only [0-9]+ of 32 RDMA NICs are used.*ulimit -l");
    expect_one_message(shell(under + "4" + program), 0, "warning: .*goes by TCP.*ulimit -l");
}

TEST(EfaRails, ALibfabricThatLacksTheProviderGetsOneWarning) {
    expect_one_message(
        shell("efa-host -- env FARSIDE_LIBFABRIC=none open-engine"), 0,
        "warning: .*goes by TCP, since no libfabric here drives the RDMA NIC efa.; install");
}

// The NICs claim so little that they reach it on any machine.
Outcome check(const std::string& options, const std::string& before = "DOUBLE_GPUS=1") {
    return with_two_hosts("efa-host --megabits 8 --no-pacing " + options + " -- bash -c '" +
                          before + " across ab farside check --json'");
}

TEST(EfaCheck, AHealthyPairPasses) {
    const Outcome outcome = check("");
    ASSERT_THAT(problems_in(outcome), testing::IsEmpty()) << outcome;
    const auto host = nlohmann::json::parse(outcome.out)["hosts"][0];
    EXPECT_EQ(host["lanes"].size(), 3);
    EXPECT_EQ(host["memory"][2]["name"], "GPU 0");
    EXPECT_EQ(host["memory"][2]["path"], "RDMA");
}

TEST(EfaCheck, FindsALowLockLimit) {
    const Outcome outcome = check("--keep-lock-limit", "ulimit -l 4096; DOUBLE_GPUS=1");
    EXPECT_THAT(problems_in(outcome), ElementsAre("lock limit")) << outcome;
}

TEST(EfaCheck, FindsAMissingPeerMemoryModule) {
    const Outcome outcome = check("--no-gpu-memory");
    EXPECT_THAT(problems_in(outcome), ElementsAre("no GPUDirect")) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("nvidia-peermem"));
}

TEST(EfaCheck, FindsAFarNic) {
    const Outcome outcome = check("", "DOUBLE_GPUS=5");
    EXPECT_THAT(problems_in(outcome), ElementsAre("far NIC")) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("GPU 4 reaches its nearest NIC"));
}

TEST(EfaCheck, FindsASlowLink) {
    const Outcome outcome = with_two_hosts(
        "efa-host --megabits 1000 --no-pacing --slow 1 -- env DOUBLE_GPUS=0 across ab farside "
        "check --json");
    EXPECT_THAT(problems_in(outcome), ElementsAre("slow")) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("efa1-rdm -> efa1-rdm: it reaches"));
}

TEST(EfaCheck, FindsANicThatChangesData) {
    const Outcome outcome = check("--corrupting 1");
    EXPECT_THAT(problems_in(outcome), ElementsAre("wrong data")) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("efa1-rdm -> efa1-rdm: a write to"));
}

}  // namespace
