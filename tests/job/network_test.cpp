// Jobs under other launchers and across hosts, and the commands that explain the network. The whole
// program runs under scripts/isolated.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "shell.hpp"

namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

const Outcome quiet_success{0, "", ""};
const std::string mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none ";
const std::string hydra = "mpiexec.hydra -launcher fork -hosts 127.0.0.1 ";
const std::string ofi = "FARSIDE_TRANSPORT=ofi ";
const std::string strict = ofi + "FARSIDE_LIBFABRIC=$BUILD/tests/libstrict.so ";
// The launchers' and MPIs' own leaks are not ours to report.
const std::string beside_mpi = "ASAN_OPTIONS=detect_leaks=0 UCX_MEM_EVENTS=no UCX_LOG_LEVEL=error";

// Launchers add words of their own, and choose the status.
void expect_failure_saying(const Outcome& outcome, const std::string& text) {
    EXPECT_NE(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(text));
}

TEST(Launchers, StartJobsOnBothTransports) {
    for (const std::string& launcher : {mpirun, hydra}) {
        const Outcome outcome = shell(launcher + "-n 3 network-scenarios sharing");
        EXPECT_EQ(outcome.status, 0) << outcome;
        EXPECT_THAT(lines_of(outcome.out),
                    UnorderedElementsAre("PE 0 maps 3, team of 3", "PE 1 maps 3, team of 3",
                                         "PE 2 maps 3, team of 3"));
        EXPECT_EQ(shell(ofi + launcher + "-n 2 network-scenarios again"), quiet_success);
    }
}

TEST(Launchers, ShareAProgramWithMpi) {
    for (const auto& [compiler, launcher] :
         {std::pair{"mpicc.openmpi", mpirun}, {"mpicc.mpich", hydra}}) {
        const std::string script = fmt::format(
            "FARSIDE_CC={0} oshcc $SOURCE/tests/job/hybrid.c && export {1} && {2} -n 3 ./a.out && "
            "{3} {2} -n 3 ./a.out outer",
            compiler, beside_mpi, launcher, ofi);
        EXPECT_EQ(shell(script), (Outcome{0, "3 ranks, sum 3\n3 ranks, sum 3\n", ""}));
    }
}

TEST(Launchers, EndAJobThatFails) {
    for (const std::string& launcher : {mpirun, hydra}) {
        const std::string numbered =
            "-n 2 bash -c 'FARSIDE_PE=${PMIX_RANK-$PMI_RANK} exec scenarios desertion value'";
        expect_failure_saying(shell(fmt::format("DEPARTURE=exit {}{}", launcher, numbered)),
                              "waits in vain: PE 1 has exited without finalizing");
        EXPECT_EQ(shell(launcher + "-n 2 scenarios global_exit 7").status, 7);
    }
}

// The wrapper hides the death from the launcher, and nobody talks to that PE.
TEST(Launchers, ADeathThatTheyMissEndsTheJob) {
    const std::string hidden =
        "-n 2 bash -c 'FARSIDE_PE=${PMIX_RANK-$PMI_RANK} scenarios desertion stubborn; sleep 3'";
    for (const std::string& launcher : {mpirun, hydra}) {
        expect_failure_saying(
            shell(fmt::format("FARSIDE_TIMEOUT=0.5 DEPARTURE=kill {}{}", launcher, hidden)),
            "PE 0: PE 1 (process ");
    }
}

TEST(Launchers, AGlobalExitFlushesTheFilesOfItsHost) {
    for (const std::string& launcher : {mpirun, hydra}) {
        EXPECT_EQ(shell(launcher + "-n 3 network-scenarios unflushed_files >&2; cat 0 1 2").out,
                  "result\nresult\nresult\n");
    }
}

TEST(Launchers, LeaveChildProgramsAlone) {
    const Outcome outcome = shell(hydra + "-n 2 network-scenarios child");
    EXPECT_EQ(outcome, (Outcome{0, "1 of 1\n1 of 1\n", ""}));
}

TEST(Launchers, ABrokenConnectionIsNamed) {
    expect_one_message(shell("PMI_FD=77 PMI_RANK=0 PMI_SIZE=2 scenarios hello"), 1,
                       "shmem_init: .*PMI_FD=77.* is closed");
    expect_one_message(shell("PMI_FD=x scenarios hello"), 1, "shmem_init: .*PMI_FD=\"x\"");
}

TEST(Hosts, BothRailsCarryAJobAndDeadEndsNone) {
    const Outcome outcome = with_two_hosts(R"(
        across aabb network-scenarios bulk || exit
        for nic in rail0 rail1 docker0 decoy; do
            ip netns exec a cat /sys/class/net/$nic/statistics/tx_bytes
        done)");
    const std::vector<std::string> sent = lines_of(outcome.out);
    ASSERT_EQ(sent.size(), 4) << outcome;
    EXPECT_GT(std::stol(sent[0]), 4 << 20);
    EXPECT_GT(std::stol(sent[1]), 4 << 20);
    EXPECT_EQ(std::stol(sent[2]), 0);
    EXPECT_LT(std::stol(sent[3]), 2000) << "a decoy gets only questions that nobody answers";
}

TEST(Hosts, PesShareMemoryInAnyPlacement) {
    const Outcome outcome = with_two_hosts("across aabab network-scenarios sharing");
    EXPECT_THAT(lines_of(outcome.out),
                UnorderedElementsAre("PE 0 maps 3, team of 2", "PE 1 maps 3, team of 2",
                                     "PE 3 maps 3, team of 1", "PE 2 maps 2, team of 2",
                                     "PE 4 maps 2, team of 2"))
        << outcome;
}

TEST(Hosts, OnlyOnePeOfEachUsesTheNetworkForCollectives) {
    const Outcome outcome =
        with_two_hosts("FARSIDE_RAILS=rail0 across ababa network-scenarios connections");
    EXPECT_THAT(lines_of(outcome.out), UnorderedElementsAre("1", "1", "0", "0", "0")) << outcome;
}

TEST(Hosts, APeThatReturnsFromMainStaysReadable) {
    EXPECT_EQ(with_two_hosts("across abb network-scenarios late_reader"), (Outcome{0, "2\n", ""}));
}

// With a slow first contact: b has only the decoy in a's subnets, and then tries its route.
TEST(Hosts, APeThatFinalizesRightAfterABarrierIsNotMissed) {
    EXPECT_EQ(with_two_hosts(R"(
        ip -n b address flush rail0 && ip -n b address add 10.1.0.2/32 dev rail0 && ip -n b route add 10.1.0.1 dev rail0
        FARSIDE_RAILS=decoy,rail0 across ab network-scenarios latecomer)"),
              quiet_success);
}

TEST(Hosts, APeThatLeavesIsMissedFromAnotherHost) {
    const std::string desert = "across ab bash -c 'FARSIDE_PE=$PMI_RANK exec scenarios desertion ";
    expect_failure_saying(
        with_two_hosts("DEPARTURE=exit " + desert + "barrier'"),
        "PE 0: shmem_barrier_all: waits for PE 1, which has exited without finalizing");
    expect_failure_saying(with_two_hosts("DEPARTURE=finalize " + desert + "lock'"),
                          "PE 0: shmem_set_lock: waits for PE 1, which has already finalized");
}

TEST(Hosts, AValueThatNobodyOnAnyHostCanWriteIsNotWaitedFor) {
    for (const char* placement : {"ab", "abb", "baa"}) {
        expect_failure_saying(
            with_two_hosts(fmt::format("DEPARTURE=finalize across {} bash -c 'FARSIDE_PE=$PMI_RANK "
                                       "exec scenarios desertion value'",
                                       placement)),
            "waits in vain: PE 1 has already finalized, and every PE that remains is waiting");
    }
    expect_failure_saying(with_two_hosts("across ab network-scenarios forsaken"),
                          "PE 0 has already finalized, and every PE that remains is waiting");
}

// Each packet holds its link for 64 ms, so the hosts' own questions are always on their way.
TEST(Hosts, AVainWaitIsFoundOverALinkWithLongDelays) {
    expect_failure_saying(with_two_hosts(R"(
        for host in a b; do
            tc -n $host qdisc add dev rail0 root tbf rate 200kbit burst 1600 mpu 1600 latency 10s
        done
        FARSIDE_RAILS=rail0 DEPARTURE=finalize across ab \
            bash -c 'FARSIDE_PE=$PMI_RANK exec scenarios desertion value')"),
                          "waits in vain: PE 1 has already finalized");
}

TEST(Hosts, AValueThatSomeoneMayStillWriteIsWaitedFor) {
    EXPECT_EQ(with_two_hosts("across aba network-scenarios slow_writer"), quiet_success);
}

// The links are far too slow for all the data to cross within a timeout.
TEST(Hosts, AnAllToAllOverSlowLinksIsNoFailure) {
    EXPECT_EQ(with_two_hosts(R"(
        for host in a b; do tc -n $host qdisc add dev rail0 root tbf rate 16mbit burst 64k latency 100ms; done
        FARSIDE_RAILS=rail0 FARSIDE_TIMEOUT=2 across abab network-scenarios all_to_all)"),
              quiet_success);
}

// Hydra would kill them without a warning.
TEST(Hosts, AGlobalExitFlushesTheFilesOfAll) {
    EXPECT_EQ(with_two_hosts("across abb network-scenarios unflushed_files >&2; cat 0 1 2").out,
              "result\nresult\nresult\n");
}

TEST(Hosts, OtherHostsLetAGlobalExitsHandlersFinish) {
    EXPECT_EQ(with_two_hosts("across ab network-scenarios slow_exit").out, "checkpoint\n");
}

TEST(Hosts, APeBehindASlowBusyRailIsNotTakenForDead) {
    EXPECT_EQ(with_two_hosts(R"(
        for host in a b; do tc -n $host qdisc add dev rail0 root tbf rate 70mbit burst 128k latency 20ms; done
        FARSIDE_RAILS=rail0 FARSIDE_TIMEOUT=1.5 across ab network-scenarios bulk)"),
              quiet_success);
}

TEST(Hosts, RailsThatLeadNowhereAreNamed) {
    expect_failure_saying(
        with_two_hosts(
            "FARSIDE_TRANSPORT=ofi FARSIDE_RAILS=docker0 across ab network-scenarios bulk"),
        "no rail reaches PE");
    expect_failure_saying(
        with_two_hosts("FARSIDE_RAILS=decoy FARSIDE_TIMEOUT=0.5 across ab network-scenarios bulk"),
        "did not answer over decoy -> decoy");
    expect_failure_saying(with_two_hosts("FARSIDE_TRANSPORT=shm across ab scenarios hello"),
                          "only 1 of the 2 PEs are on this host");
    expect_failure_saying(
        with_two_hosts("FARSIDE_TIMEOUT=1 FARSIDE_RAILS=docker0 across ab network-scenarios bulk"),
        "over docker0 -> docker0 (172.17.0.1:");
}

TEST(Hosts, TheExampleMovesPagesWithinAndBetweenThem) {
    const Outcome outcome = with_two_hosts(R"(
        for host in a b; do
            ip netns exec a $BUILD/examples/cache_pages decode . &
            ip netns exec $host $BUILD/examples/cache_pages prefill . && wait $! || exit
        done)");
    const std::string correct = "decode: 24 pages arrived, all correct";
    EXPECT_THAT(lines_of(outcome.out),
                UnorderedElementsAre(correct, correct, "prefill: sent pages over shm -> shm",
                                     "prefill: sent pages over rail0 -> rail0",
                                     "prefill: sent pages over rail1 -> rail1"))
        << outcome;
}

TEST(Network, ATargetNeedNotCallTheLibrary) {
    EXPECT_EQ(shell(ofi + "oshrun -n 2 network-scenarios busy_target"), quiet_success);
}

TEST(Network, BatchesLeaveWithoutAnotherCall) {
    EXPECT_EQ(shell(ofi + "oshrun -n 2 network-scenarios unflushed_batches"), quiet_success);
}

TEST(Network, ExitHandlersMayRunCollectives) {
    EXPECT_EQ(shell(ofi + "oshrun -n 2 network-scenarios sums_at_exit"),
              (Outcome{0, "2\n2\n2\n2\n", ""}));
}

TEST(Network, AFloodNeedsLittleMemory) {
    if (sanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
    const Outcome outcome = shell(ofi + "oshrun -n 4 network-scenarios flood");
    ASSERT_EQ(lines_of(outcome.out).size(), 4) << outcome;
    EXPECT_EQ(outcome.status, 0);
    for (const std::string& mebibytes : lines_of(outcome.out)) EXPECT_LT(std::stoi(mebibytes), 64);
}

// They talk to the PEs that are 1, 2, 4 and 8 ahead or behind. Where PEs share cores, a tree
// adds one that is 3 away.
TEST(Network, CollectivesReachFewPes) {
    const Outcome outcome = shell(ofi + "oshrun -n 16 network-scenarios connections");
    EXPECT_THAT(lines_of(outcome.out),
                AllOf(testing::SizeIs(16), testing::Each(testing::AnyOf("7", "8"))))
        << outcome;
}

TEST(Network, TheHeapPinsOnlyWhatIsInUse) {
    const std::string run =
        strict + "STRICT_RULES=verbs STRICT_PINS_LITTLE=1 oshrun -n 2 network-scenarios ";
    EXPECT_EQ(shell(run + "churn"), quiet_success);
    EXPECT_EQ(shell(with_plain_heap + run + "reuse"), quiet_success);
    const Outcome beyond = shell(run + "beyond_the_pin_limit");
    EXPECT_EQ(beyond.status, 0);
    EXPECT_THAT(beyond.err,
                AllOf(HasSubstr("cannot register 200 MiB on rail nic0"), HasSubstr("ulimit -l")));
}

TEST(Network, ADeserterEndsTheJobWithOneMessage) {
    const std::string desert = ofi + "oshrun -n 2 scenarios desertion ";
    expect_one_message(shell("DEPARTURE=kill " + desert + "barrier"), 137,
                       "PE 1 .* killed by signal 9");
    expect_one_message(shell("DEPARTURE=exit " + desert + "value"), 1,
                       "PE 0: .* waits in vain: PE 1 has exited");
}

// The PE that watches it is patient, as if only the way from PE 0 were cut.
TEST(Network, ATransferThatASocketHoldsDoesNotOutlastItsPeer) {
    expect_one_message(
        shell(ofi + "oshrun -n 3 bash -c 'FARSIDE_TIMEOUT=$((FARSIDE_PE == 0 ? 1 : 1000)) "
                    "exec network-scenarios stopped_target'"),
        1, "PE 0: shmem_putmem: PE 2 did not answer");
}

TEST(Network, LocalJobsNeedNoLibfabric) {
    const std::string without = "FARSIDE_LIBFABRIC=/nowhere/libfabric.so.1 ";
    EXPECT_EQ(shell(without + "oshrun -n 2 scenarios hello"), (Outcome{0, "2 of 2\n", ""}));
    EXPECT_EQ(shell("export " + without +
                    "; $BUILD/examples/cache_pages decode . & $BUILD/examples/cache_pages prefill "
                    ". && wait $!")
                  .status,
              0);
    expect_one_message(shell(without + ofi + "oshrun -n 2 scenarios hello"), 1,
                       "PE .: shmem_init: cannot load /nowhere.* install libfabric");
}

TEST(Network, UnknownNamesListTheKnownOnes) {
    expect_one_message(shell("FI_PROVIDER=pigeon " + ofi + "oshrun -n 2 scenarios hello"), 1,
                       ".*\"pigeon\" .* providers: .*tcp");
    expect_one_message(shell("FARSIDE_RAILS=lo,eht0 farside info"), 1,
                       "FARSIDE_RAILS names \"eht0\".* choose from .*lo");
}

TEST(Commands, InfoSaysWhatWasChosenAndWhyNotTheRest) {
    const Outcome outcome =
        shell(strict + "STRICT_RULES=verbs FARSIDE_RAILS='*1@verbs' farside info --json");
    const auto report = nlohmann::json::parse(outcome.out);
    ASSERT_EQ(report["rails"].size(), 1) << outcome;
    EXPECT_EQ(report["rails"][0]["name"], "nic1");
    EXPECT_EQ(report["rails"][0]["max_message"], 4000);
    EXPECT_EQ(report["rails"][0]["max_transfer"], 60'000);
    EXPECT_EQ(report["rails"][0]["megabytes_per_second"], 12'500);
    EXPECT_EQ(report["not_chosen"][1]["reason"], "FARSIDE_RAILS does not name it");
    EXPECT_EQ(report["settings"]["FARSIDE_TRANSPORT"], "ofi");

    EXPECT_THAT(lines_of(shell("farside info").out),
                AllOf(Contains("  shm (shm)"), Contains("  lo (farside-tcp) 127.0.0.1/8")));
    EXPECT_THAT(lines_of(shell(ofi + "farside info").out),
                AllOf(Contains(testing::ContainsRegex("^  lo .(tcp|net).* 127.0.0.1/8$")),
                      Contains(testing::ContainsRegex("udp;ofi_rxd.* is preferred"))));
}

TEST(Commands, KeyPrintsKeysAndAddresses) {
    const Outcome outcome = shell(R"(
        FARSIDE_TRANSPORT=shm $BUILD/examples/cache_pages decode . &
        until [ -e address ]; do sleep 0.02; done
        kill $!
        farside key pages.key && od -An -v -tx1 address | farside key - && head -c 30 pages.key | farside key -)");
    expect_one_message(outcome, 1, "the key has 30 bytes and should have");
    EXPECT_THAT(outcome.out,
                AllOf(HasSubstr("size        4 MiB"), HasSubstr("rights      write"),
                      HasSubstr("address, version 2"), HasSubstr("rail 0      shm (shm)")));
    expect_one_message(shell("farside key missing"), 1, "cannot read \"missing\"");
}

}  // namespace
