#include <sched.h>

#include "job/shell.hpp"

namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;
using testing::Le;
using testing::MatchesRegex;
using testing::SizeIs;
using testing::UnorderedElementsAre;

TEST(Launcher, TakesEverySpelling) {
    for (const std::string launch :
         {"oshrun -n 3", "oshrun -np 3", "oshrun --np=3 --bind-to none", "farside run -n3 --"}) {
        EXPECT_EQ(shell(launch + " scenarios hello"), (Outcome{0, "3 of 3\n", ""})) << launch;
    }
}

TEST(Launcher, IsNotNeededForOnePe) {
    EXPECT_EQ(shell("scenarios hello finalize"), (Outcome{0, "1 of 1\n", ""}));
}

TEST(Launcher, PassesArgumentsAndVariablesUntouched) {
    EXPECT_EQ(shell(R"(oshrun -n 1 printf '%s|' -np 2 -x '' 'a b' '$HOME' -- --help)").out,
              "-np|2|-x||a b|$HOME|--|--help|");
    EXPECT_EQ(
        shell(R"(B=2 oshrun -x 'A=x=1, [y] $z' -x B -x C= -n 1 sh -c 'echo "$A;$B;${C-unset}"')"),
        (Outcome{0, "x=1, [y] $z;2;\n", ""}));
}

TEST(Launcher, ExplainsBadCommandLines) {
    for (const std::string count : {"0", "-2", "four", "2.5", "99999999999"}) {
        expect_one_message(shell("oshrun -n " + count + " true"), 2,
                           ".*" + count + ".* is not a number of PEs");
    }
    expect_one_message(shell("oshrun -n 2"), 2, "no program to run");
    expect_one_message(shell("oshrun --hostfile true"), 2, ".*--hostfile");
    expect_one_message(shell("oshrun -x =1 true"), 2, "-x: .* names no variable");
    expect_one_message(shell("oshrun -n 4 ./absent"), 127,
                       R"(cannot run "./absent": No such file)");
    expect_one_message(shell("touch plain; oshrun -n 4 ./plain"), 126,
                       "cannot run .*Permission denied");
    expect_one_message(shell("ulimit -n 64; oshrun -n 50 true"), 1, "50 PEs need .* open files");
}

TEST(Launcher, KeepsLinesWhole) {
    const Outcome outcome = shell(R"(oshrun -n 4 sh -c '
        for line in $(seq 100); do for piece in 1 2 3 4 5 6 7 8; do printf $FARSIDE_PE; done; echo; done
        head -c 200000 /dev/zero | tr "\0" $FARSIDE_PE >&2')");
    EXPECT_THAT(lines_of(outcome.out),
                AllOf(SizeIs(400), Each(MatchesRegex("0{8}|1{8}|2{8}|3{8}"))));
    const auto long_line = [](char digit) { return std::string(200000, digit); };
    std::vector<std::string> errors = lines_of(outcome.err);
    std::ranges::sort(errors);
    EXPECT_TRUE(errors ==
                (std::vector{long_line('0'), long_line('1'), long_line('2'), long_line('3')}));
}

TEST(Launcher, KeepsAPesOutputAndErrorsInOrder) {
    EXPECT_EQ(
        shell("oshrun -n 1 sh -c 'printf a; printf b >&2; echo c; echo d >&2; echo e' 2>&1").out,
        "abc\nd\ne\n");
}

TEST(Launcher, DoesNotWaitForAPeThatTheTerminalStopped) {
    const Outcome outcome = shell(R"(script -qec 'oshrun -n 1 cat /dev/tty' /dev/null)");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, HasSubstr("tried to use the terminal itself"));
}

TEST(Launcher, GivesStandardInputToPeZero) {
    EXPECT_THAT(
        lines_of(shell(R"(seq 100000 | oshrun -n 2 sh -c 'echo $FARSIDE_PE:$(wc -l)')").out),
        UnorderedElementsAre("0:100000", "1:0"));
}

TEST(Launcher, ForwardsATerminal) {
    const Outcome outcome = shell(
        R"sh(echo typed | script -qec "oshrun -n 1 sh -c 'read x; echo got \$x'" /dev/null)sh");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("got typed"));
}

TEST(Launcher, ForwardsSignals) {
    EXPECT_EQ(shell(R"(: >out
        oshrun -n 2 bash -c 'trap "echo got; exit" USR1; echo up; mkfifo $$; read <>$$' >>out &
        until [ $(wc -l <out) = 2 ]; do sleep 0.02; done
        kill -USR1 $!; wait $!; grep -c got out)")
                  .out,
              "2\n");
}

TEST(Launcher, CopesWithItsOwnStreams) {
    EXPECT_EQ(shell("oshrun -n 2 yes 2>/dev/null | head -1; exit ${PIPESTATUS[0]}"),
              (Outcome{141, "y\n", ""}));
    expect_one_message(shell("oshrun -n 2 echo text >/dev/full"), 1,
                       "some of the job's output was lost");
    EXPECT_EQ(shell("oshrun -n 2 scenarios hello <&- >&- 2>&-").status, 0);
}

TEST(Launcher, BindsWithinTheAllowedCores) {
    cpu_set_t allowed;
    ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    std::vector<std::string> cpus;
    for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) cpus.push_back(std::to_string(cpu));
    }
    if (cpus.size() < 2) GTEST_SKIP() << "needs two processors";
    const auto masks = [](const std::string& within, const std::string& options) {
        return lines_of(shell("taskset -c " + within + " oshrun " + options +
                              " sed -n 's/Cpus_allowed_list:.//p' /proc/self/status")
                            .out);
    };
    const std::string both = cpus.front() + "," + cpus.back();
    EXPECT_THAT(masks(both, "-n 2"), UnorderedElementsAre(cpus.front(), cpus.back()));
    EXPECT_THAT(masks(cpus.back(), "-n 3"), AllOf(SizeIs(3), Each(cpus.back())));
    EXPECT_THAT(masks(both, "-n 2 --bind-to none"), AllOf(SizeIs(2), Each(ContainsRegex("[-,]"))));
}

TEST(Launcher, RunsProgramsInTurnFromAScript) {
    EXPECT_EQ(
        shell("oshrun -n 3 sh -c 'scenarios hello && scenarios hello finalize && scenarios hello'"),
        (Outcome{0, "3 of 3\n3 of 3\n3 of 3\n", ""}));
}

TEST(Launcher, PrintsWhatTheSpecificationsVariablesAskFor) {
    EXPECT_THAT(shell("SHMEM_VERSION=1 oshrun -n 3 scenarios hello").out,
                MatchesRegex("Farside [0-9.]+ .OpenSHMEM 1.6.\n3 of 3\n"));
    EXPECT_THAT(shell("SMA_INFO=1 scenarios hello").out, HasSubstr("SHMEM_SYMMETRIC_SIZE"));
    const std::string debugged = "FARSIDE_CHECK=0 SHMEM_DEBUG=1 oshrun -n 2 scenarios hello";
    EXPECT_THAT(lines_of(shell(with_plain_heap + debugged).err),
                AllOf(SizeIs(2), Each(HasSubstr("inline paths on"))));
}

TEST(Processes, SixtyFourIdlePesAreSmall) {
    const Outcome outcome = shell("ulimit -Sn 256; oshrun -n 64 scenarios private_memory");
    ASSERT_THAT(lines_of(outcome.out), SizeIs(64)) << outcome;
    if (sanitized) GTEST_SKIP() << "a sanitizer's own memory would be counted";
    for (const std::string& kibibytes : lines_of(outcome.out)) {
        EXPECT_THAT(std::stoi(kibibytes), AllOf(testing::Gt(0), Le(4096)));
    }
}

TEST(Processes, TransfersAboveFourGibibytes) {
    if (shell("awk '/MemAvailable/ { exit $2 < 7000000 }' /proc/meminfo").status != 0) {
        GTEST_SKIP() << "needs 7 GB of free memory";
    }
    EXPECT_EQ(shell("oshrun -n 2 scenarios huge_transfer"), (Outcome{0, "abc\n", ""}));
}

TEST(Processes, NeedNoDevShm) {
    if (std::getenv("TESTS_NEED_NAMESPACES") == nullptr &&
        shell("unshare -rm mount -t tmpfs none /dev/shm").status != 0)
        GTEST_SKIP() << "cannot make a mount namespace";
    EXPECT_EQ(shell("unshare -rm sh -c 'mount -t tmpfs -o ro,size=4k none /dev/shm && oshrun -n 2 "
                    "scenarios hello'"),
              (Outcome{0, "2 of 2\n", ""}));
}

TEST(Processes, AThreadLosesNoWriteDuringInit) {
    EXPECT_EQ(shell("oshrun -n 2 --bind-to none scenarios thread_before_init"),
              (Outcome{0, "", ""}));
}

TEST(Processes, MayForkBeforeInit) {
    EXPECT_EQ(shell("oshrun -n 3 scenarios fork_before_init"), (Outcome{0, "3 of 3\n", ""}));
}

TEST(Processes, ChildrenAreNotPes) {
    const Outcome outcome = shell("oshrun -n 2 scenarios children 'scenarios hello'");
    expect_one_message(outcome, 0, "shmem_long_p: called in a process that a PE forked");
    EXPECT_EQ(outcome.out, "1 of 1\n1 of 1\n1 of 1\n");
}

}  // namespace
