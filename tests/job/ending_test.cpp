#include "shell.hpp"

namespace {

using testing::IsSupersetOf;

Outcome desertion(const std::string& how, const std::string& meanwhile,
                  const std::string& options = "-n 3") {
    return shell("DEPARTURE=" + how + " oshrun " + options + " scenarios desertion " + meanwhile);
}

TEST(Ending, ReturningWithoutFinalizingIsClean) {
    for (const std::string ending : {"return", "finalize", "start_pes"}) {
        EXPECT_EQ(shell("oshrun -n 5 scenarios hello " + ending), (Outcome{0, "5 of 5\n", ""}));
    }
}

TEST(Ending, AKilledPeIsNamed) {
    expect_one_message(desertion("kill", "barrier"), 137,
                       "PE 1 .* was killed by signal 9 .SIGKILL");
    expect_one_message(desertion("kill", "stubborn"), 137, "PE 1 .* was killed by signal 9");
}

TEST(Ending, AWrapperDoesNotHideADeadPe) {
    expect_one_message(
        shell("DEPARTURE=kill oshrun -n 2 bash -c 'scenarios desertion barrier & wait 2>/dev/null; "
              "sleep 300'"),
        1, "PE 0: shmem_barrier_all: waits for PE 1, which has ended .* under a wrapper");
}

TEST(Ending, ImplicitFinalizationFollowsTheExitHandlers) {
    const Outcome outcome = shell("oshrun -n 2 scenarios handler_before_start_pes | sort");
    EXPECT_EQ(outcome, (Outcome{0, "handler 0\nhandler 1\n", ""}));
}

TEST(Ending, AFailedPeGivesTheJobItsStatus) {
    expect_one_message(desertion("fail", "barrier"), 3,
                       "PE 1 .* exited with status 3 without finalizing");
}

TEST(Ending, APeThatOthersWaitForIsMissed) {
    const std::string missed = ": waits for PE 1, which has exited without finalizing";
    expect_one_message(desertion("return", "barrier"), 1, "PE [02]: shmem_barrier_all" + missed);
    expect_one_message(desertion("return", "active-set"), 1, "PE [02]: shmem_barrier" + missed);
    expect_one_message(desertion("return", "lock"), 1, "PE [02]: shmem_set_lock" + missed);
    expect_one_message(desertion("return", "finalize"), 1, "PE [02]: shmem_finalize" + missed);
    expect_one_message(desertion("return", "barrier", "-n 12 -x FARSIDE_WAIT=spin"), 1,
                       "PE [0-9]+: shmem_barrier_all" + missed);
    expect_one_message(
        desertion("early", "barrier"), 1,
        "PE [02]: shmem_init: waits for PE 1, which has exited without initialising");
    expect_one_message(desertion("finalize", "barrier"), 1,
                       "PE [02]: shmem_barrier_all: waits for PE 1, which has already finalized");
}

TEST(Ending, AValueThatNobodyCanWriteIsNotWaitedFor) {
    const std::string in_vain = "PE [02]: shmem_long_wait_until: waits in vain: PE 1 has ";
    expect_one_message(desertion("return", "value"), 1, in_vain + "exited");
    expect_one_message(desertion("finalize", "value"), 1, in_vain + "already finalized");
    expect_one_message(desertion("return", "thread"), 1, in_vain + "exited");
    expect_one_message(desertion("return", "main-gone"), 1, in_vain + "exited");
}

TEST(Ending, AValueThatSomeoneMayStillWriteIs) {
    EXPECT_EQ(shell("oshrun -n 3 scenarios late_writer"), (Outcome{0, "arrived\n", ""}));
    EXPECT_EQ(shell("oshrun -n 2 scenarios late_writer"), (Outcome{0, "arrived\n", ""}));
}

TEST(Ending, AFailureAfterFinalizingLetsTheOthersFinish) {
    const Outcome outcome = shell("oshrun -n 2 scenarios fails_after_finalizing");
    expect_one_message(outcome, 5, "PE 1 .* exited with status 5$");
    EXPECT_EQ(outcome.out, "results written\n");
}

TEST(Ending, GlobalExitFlushesEveryPe) {
    const Outcome failure = shell("oshrun -n 4 scenarios global_exit 7");
    expect_one_message(failure, 7, "PE 0: shmem_global_exit.7.");
    EXPECT_THAT(lines_of(failure.out), IsSupersetOf({"buffered 0", "buffered 1", "buffered 2",
                                                     "handler 0", "handler 1", "handler 3"}));

    const Outcome success = shell("oshrun -n 3 scenarios global_exit 0");
    EXPECT_EQ(success.status, 0);
    EXPECT_EQ(success.err, "");
}

// Starts `command` on 2 PEs, each of which prints a process's number, and then signals the
// launcher.
Outcome orphans_after(const std::string& signal, const std::string& command) {
    return shell(": >pids; oshrun -n 2 " + command + R"( >>pids &
        until [ $(wc -l <pids) = 2 ]; do sleep 0.02; done
        exec 2>/dev/null  # the shell reports a killed job whenever it notices
        kill -)" +
                 signal + R"( $!
        wait $!; status=$?
        for pid in $(<pids); do
            while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.02; done
        done
        exit $status)");
}

TEST(Ending, KillingTheLauncherLeavesNoOrphans) {
    for (const char* command :
         {"scenarios stay", "sh -c 'sleep 300 & echo $!; wait'", "setsid -w scenarios stay"}) {
        EXPECT_EQ(orphans_after("KILL", command), (Outcome{137, "", ""})) << command;
    }
}

TEST(Ending, InterruptingTheLauncherEndsTheJob) {
    expect_one_message(orphans_after("INT", "scenarios stay"), 130, "PE . .* killed by signal 2");
    expect_one_message(orphans_after("TERM", R"(sh -c 'trap "" TERM; echo $$; exec sleep 300')"),
                       143, "PEs are still running 3 s after signal 15");
}

}  // namespace
