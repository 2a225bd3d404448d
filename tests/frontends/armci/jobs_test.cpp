// ARMCI's libraries, and jobs that use them. The tests of each routine are beside this file.

#include <fmt/format.h>

#include <algorithm>

#include "job/shell.hpp"

namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// MPI's own leaks are not ours to report.
const std::string mpiexec = "ASAN_OPTIONS=detect_leaks=0 with-mpi " MPIEXEC " ";

class Armci : public testing::TestWithParam<std::string> {
  protected:
    static Outcome run(const std::string& scenario, int ranks, const std::string& settings = "") {
        return shell(fmt::format("{} {} -n {} $BUILD/tests/{}-scenarios {}", settings, mpiexec,
                                 ranks, GetParam(), scenario));
    }

    // The launcher adds words of its own.
    static void expect_end(const Outcome& outcome, const std::string& pattern) {
        EXPECT_NE(outcome.status, 0) << outcome;
        EXPECT_LT(outcome.status, 128) << outcome;
        std::vector<std::string> lines = lines_of(outcome.err);
        std::erase_if(lines,
                      [](const std::string& line) { return !line.starts_with("farside: "); });
        EXPECT_THAT(lines, testing::ElementsAre(ContainsRegex(pattern))) << outcome;
    }
};
INSTANTIATE_TEST_SUITE_P(Faces, Armci, testing::Values("armci", "armci-mpi"));

// A profiling name counts if it is the same function as one that is called.
TEST_P(Armci, TestsCallEveryExportedFunction) {
    const Outcome outcome = shell("face=" + GetParam() + R"(
        nm -D --defined-only $BUILD/lib/libfarside-$face.so >exported
        nm -u $BUILD/tests/$face-{tests,scenarios} >called
        awk 'FILENAME == "called" {called[$NF]; next}
             {name[$1] = $3; if ($3 in called) reached[$1]; ++count}
             END {for (at in name) if (!(at in reached)) print name[at]; exit count < 200}' called exported)");
    EXPECT_EQ(outcome, (Outcome{0, "", ""}));
}

TEST_P(Armci, MovesNoDataThroughMpi) {
    const Outcome outcome = shell("nm -Du $BUILD/lib/libfarside-" + GetParam() + ".so");
    EXPECT_THAT(outcome.out, HasSubstr("MPI_Comm_dup"));
    EXPECT_THAT(outcome.out,
                testing::Not(ContainsRegex("MPI_(I?[sS]end|I?[rR]ecv|Win|Bcast|Allred|Barrier)")));
}

TEST_P(Armci, StartsAgainAndOnAnyCommunicator) {
    for (const char* settings : {"", "FARSIDE_TRANSPORT=ofi"}) {
        const Outcome outcome = run("again", 3, settings);
        EXPECT_EQ(outcome.status, 0) << outcome;
        EXPECT_THAT(lines_of(outcome.out),
                    testing::UnorderedElementsAre("args: 3 1 0", "thread: 3 1 0", "part: 2 1 0",
                                                  "part: 2 1 0", "part: 1 1 0", "part: 1 1 0"));
    }
}

TEST_P(Armci, EndsWithMpiAndSurvivesAFork) {
    EXPECT_EQ(run("fork", 2, "FARSIDE_TRANSPORT=ofi"), (Outcome{0, "1\n", ""}));
}

TEST_P(Armci, IsFoundInItsInstalledPrefix) {
    if (sanitized) GTEST_SKIP() << "a plain program cannot load a sanitized library";
    const Outcome outcome = shell(
        fmt::format("cmake --install $BUILD --prefix 'a prefix' >/dev/null && dir=\"$PWD/a "
                    "prefix/lib/farside/{}\" && " MPICC
                    " -I\"$dir/include\" $SOURCE/tests/frontends/armci/scenarios.c -L\"$dir/lib\" "
                    "-Wl,-rpath,\"$dir/lib\" -larmci && {} -n 2 ./a.out fork",
                    GetParam(), mpiexec));
    EXPECT_EQ(outcome, (Outcome{0, "1\n", ""}));
}

// The rest is the same code in both.
class ArmciEnding : public Armci {};
INSTANTIATE_TEST_SUITE_P(Faces, ArmciEnding, testing::Values("armci"));

TEST_P(ArmciEnding, NamesTheRoutineAndTheValues) {
    const std::vector<std::pair<std::string, std::string>> mistakes{
        {"rank", "ARMCI_Put: rank 1 is out of range; use 0 to 0"},
        {"fence", "ARMCI_Fence: rank -1 is out of range"},
        {"address", "ARMCI_Get: address 0x[0-9a-f]+ is in no allocation of rank 0"},
        {"freed", "ARMCI_Get: address 0x[0-9a-f]+ is in no allocation of rank 0"},
        {"end", "ARMCI_Put: 8 bytes at address 0x.* run 4 bytes past .* allocation of 64 bytes"},
        {"bytes", "ARMCI_Get: `bytes` is -8"},
        {"null", "ARMCI_Get: `dst` is a null pointer"},
        {"levels", "ARMCI_PutS: stride level 9 is out of range; use 0 to 8"},
        {"count", "ARMCI_PutS: count.1. is -2"},
        {"stride", "ARMCI_PutS: destination stride 0 is 1 bytes, .* count.0. = 8"},
        {"backwards", "ARMCI_NbGetS: source stride 0 is -8 bytes"},
        {"reach", "ARMCI_GetS: 72 bytes at address 0x.* run 8 bytes past"},
        {"vector", "ARMCI_PutV: address 0x0 is in no allocation"},
        {"type", "ARMCI_Acc: 99 is not an ARMCI_ACC_ type; .* another armci.h"},
        {"elements", "ARMCI_Acc: 24 bytes are not a whole number of elements of 16"},
        {"misaligned", "ARMCI_Rmw: address 0x.*4 is not a multiple of 8"},
        {"operator", R"(armci_msg_lgop: "%n\\n" is not an operator; use one of \+)"},
        {"bits", "armci_msg_gop_scope: \"or\" works on the bits of integers"},
        {"mutex", "ARMCI_Lock: mutex 1 is out of range, since rank 0 created 1"},
        {"relock", "ARMCI_Lock: this rank already holds mutex 0 of rank 0"},
        {"unlock", "ARMCI_Unlock: this rank does not hold mutex 0 of rank 0"},
        {"twice", "ARMCI_Group_create: rank 0 is listed twice"},
        {"stale", "armci_msg_group_barrier: group 1 has been freed"},
        {"room", "armci_msg_rcv: rank 0 sent 16 bytes with tag 4, but there is room for 8"},
        {"silence", "armci_msg_rcv: waits for this rank itself"},
        {"early", "ARMCI_AllFence: called before ARMCI_Init"},
        {"abort", "armci_msg_abort: code 256"}};
    // Side by side, since a launcher takes its time to end a job.
    std::string script;
    for (const auto& [name, pattern] : mistakes)
        script += fmt::format(
            "(mkdir {0}; TMPDIR=$PWD/{0} {1} -n 1 $BUILD/tests/armci-scenarios {0} 2>&1 || echo "
            "failed) | grep '^fa' | xargs -d '\\n' echo {0} &\n",
            name, mpiexec);
    const std::vector<std::string> lines = lines_of(shell(script + "wait").out);
    for (const auto& [name, pattern] : mistakes)
        EXPECT_THAT(lines, testing::Contains(ContainsRegex(
                               fmt::format("^{} farside: (PE 0: )?{}.* failed$", name, pattern))));
}

TEST_P(ArmciEnding, EndsTheOtherRanksToo) {
    expect_end(run("end", 3, "FARSIDE_TRANSPORT=ofi"), "PE 0: ARMCI_Put: .* rank 2's allocation");
    expect_end(run("free", 2), "PE 0: ARMCI_Free: address 0x.* is not the start of an allocation");
    expect_end(run("group", 2), "PE 0: ARMCI_Free_group: the ranks do not all free the allocation");
    expect_end(run("order", 2), "ARMCI_Free: the ranks do not all free the allocation");
    expect_end(run("nested", 2), "PE 0: ARMCI_Init_mpi_comm: .* on another communicator");
    expect_end(run("outsider", 2), "PE 0: armci_msg_group_barrier: this rank is not in the group");
    expect_end(run("", 2, "FARSIDE_TRANSPORT=carrier-pigeon"), "ARMCI_Init: FARSIDE_TRANSPORT");
    const Outcome outcome = run("error", 2);
    expect_end(outcome, R"(PE 0: ARMCI_Error: 100% wrong \{\}; code 7)");
    EXPECT_EQ(outcome.status, 7);
}

TEST_P(ArmciEnding, NobodyWaitsForARankThatHasLeftOrStopped) {
    expect_end(run("desert", 2),
               "PE 1: ARMCI_Barrier: waits for PE 0, which has already finalized");
    EXPECT_THAT(run("stop", 2, "FARSIDE_TIMEOUT=1").err,
                ContainsRegex("PE 1: PE 0 .* no sign of life"));
}

TEST_P(ArmciEnding, MpisOwnThreadsHideNoDeadlock) {
    expect_end(run("unheard", 2), "PE 0: armci_msg_rcvany: waits in vain");
    EXPECT_THAT(run("deadlock", 2, "FARSIDE_CHECK=1").err, HasSubstr("deadlock"));
}

TEST_P(ArmciEnding, ACrashLeavesNoFiles) {
    const Outcome outcome =
        shell(fmt::format("mount -t tmpfs none /dev/shm && mkdir tmp && ! TMPDIR=$PWD/tmp {} -n 2 "
                          "$BUILD/tests/armci-scenarios crash >&2 && find /dev/shm tmp -type f",
                          mpiexec));
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.out, "");
}

TEST_P(ArmciEnding, CallsAreCounted) {
    EXPECT_THAT(run("fork", 2, "FARSIDE_STATS=1").err,
                HasSubstr("PE 0: stats: ARMCI_GetValueLong: 1 calls, 8 bytes"));
}

}  // namespace
