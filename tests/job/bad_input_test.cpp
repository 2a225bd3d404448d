#include <utility>

#include "shell.hpp"

namespace {

TEST(BadInput, OneMessageNamesThePeTheRoutineAndTheValue) {
    const std::initializer_list<std::pair<std::string, std::string>> mistakes{
        {"before-init", "shmem_long_p: called before shmem_init"},
        {"quiet-before-init", "shmem_quiet: called before shmem_init"},
        {"after-finalize", "shmem_long_p: called after the last shmem_finalize"},
        {"pe-high", "shmem_long_p: PE 77 is out of range; the job has PEs 0 to 2"},
        {"pe-negative", "shmem_long_atomic_add: PE -1 is out of range"},
        {"pe-outside-team", "shmem_ctx_long_p: PE 1 is out of range; the context's team"},
        {"stack", "shmem_long_g: address 0x[0-9a-f]+ is not symmetric"},
        {"null", "shmem_long_put: `source` is a null pointer"},
        {"past-heap", "shmem_putmem: 1048576 bytes at .* past the end of the symmetric heap"},
        {"stride-past-heap", "shmem_long_iput: 8388616 bytes at .* past the end"},
        {"negative-count", "shmem_long_get: 18446744073709551615 elements"},
        {"constant", "shmem_long_p: address .* is a constant"},
        {"free-twice", "shmem_free: address .* is not the start of a block"},
        {"alignment", "shmem_align: alignment 24 is invalid"},
        {"comparison", "shmem_long_wait_until: 99 is not a comparison"},
        {"signal-op", "shmem_putmem_signal: 42 is not a signal operation"},
        {"root", "shmem_long_broadcast: root PE 9 is out of range"},
        {"reduce-stack", "shmem_long_sum_reduce: address .* is not symmetric"},
        {"active-set", "shmem_barrier: PE_start 0, logPE_stride 1 and PE_size 3 are out of range"},
        {"invalid-team", "shmem_team_sync: the team is SHMEM_TEAM_INVALID"},
        {"invalid-context", "shmem_ctx_long_p: the context is SHMEM_CTX_INVALID"},
        {"destroyed-team", "shmem_team_sync: team .* has been destroyed"},
        {"destroyed-context", "shmem_ctx_long_p: context .* has been destroyed"},
        {"unheld-lock", "shmem_clear_lock: this PE does not hold the lock"},
        {"lock-twice", "shmem_set_lock: this PE already holds the lock"},
        {"garbage-lock", "shmem_set_lock: the lock at .* holds garbage"},
    };
    const std::string misuse = with_plain_heap + "oshrun -n 3 scenarios misuse ";
    for (const auto& [mistake, message] : mistakes) {
        SCOPED_TRACE(mistake);
        expect_one_message(shell(misuse + mistake), 1, "PE [0-2]: " + message);
    }
    EXPECT_EQ(shell("oshrun -n 3 scenarios misuse nothing"), (Outcome{0, "", ""}));
}

TEST(BadInput, IsReportedWithoutALauncherToo) {
    expect_one_message(shell("scenarios misuse pe-high"), 1, "PE 0: shmem_long_p: PE 77");
}

TEST(BadInput, AnInvalidSettingEndsTheJob) {
    expect_one_message(shell("SHMEM_SYMMETRIC_SIZE=lots oshrun -n 4 scenarios hello"), 1,
                       R"(PE .: shmem_init: SHMEM_SYMMETRIC_SIZE="lots" is invalid)");
    expect_one_message(shell("SHMEM_SYMMETRIC_SIZE=9000t oshrun -n 4 scenarios hello"), 1,
                       "PE .: shmem_init: SHMEM_SYMMETRIC_SIZE asks for .* more address space");
}

TEST(BadInput, AMisspeltSettingGetsOneWarning) {
    expect_one_message(shell("oshrun -n 4 -x FARSIDE_WIAT=spin scenarios hello"), 0,
                       "warning: .*FARSIDE_WIAT.*did you mean FARSIDE_WAIT");
}

TEST(BadInput, AnExhaustedHeapSaysWhichLimitWasHit) {
    const std::string null = "PE 0: shmem_malloc returns null on every PE: no room for .*";
    expect_one_message(shell("SMA_SYMMETRIC_SIZE=1m oshrun -n 3 scenarios exhaust 1048577"), 0,
                       null + "limit of 1 MiB is SHMEM_SYMMETRIC_SIZE");
    expect_one_message(shell("oshrun -n 1 scenarios exhaust 0x4000000000000"), 0,
                       null + "(memory|address space)");
    expect_one_message(shell("ulimit -f 100000; oshrun -n 3 scenarios exhaust 0x10000000"), 0,
                       null + "ulimit -f");
}

TEST(BadInput, OnePesAddressSpaceLimitBindsAll) {
    if (sanitized) GTEST_SKIP() << "sanitizers cannot run under `ulimit -v`";
    expect_one_message(shell(R"(oshrun -n 3 sh -c '[ $FARSIDE_PE != 2 ] || ulimit -v 500000
                                                   exec scenarios exhaust 0x10000000')"),
                       0, "PE 0: shmem_malloc returns null .*ulimit -v");
}

TEST(BadInput, GlobalsOfAnotherExecutableAreNotSymmetric) {
    const Outcome outcome =
        shell(R"(oshcc -O1 -D_GNU_SOURCE -pthread "$SOURCE/tests/job/scenarios.c" -o other
        oshrun -n 2 sh -c '[ $FARSIDE_PE = 0 ] && exec ./other mixed_programs; exec scenarios mixed_programs')");
    expect_one_message(outcome, 1,
                       "PE 0: shmem_long_p: globals .* PE 1, which runs another executable");
    EXPECT_EQ(outcome.out, "7 0 0\n7 0 0\n");
}

TEST(BadInput, AWrapperThatClosesDescriptorsIsNamed) {
    expect_one_message(shell("FARSIDE_JOB='99 1 2 0000000000' scenarios hello"), 1,
                       "shmem_init: FARSIDE_JOB=.* wrappers");
}

TEST(BadInput, AnotherLauncherGetsAWarning) {
    expect_one_message(shell("PMI_SIZE=4 scenarios hello"), 0,
                       "warning: PMI_SIZE=.* a job of one PE");
    expect_one_message(shell("PALS_RANKID=1 scenarios hello"), 0,
                       "warning: Cray's launcher .* add --pmi=pmix");
}

}  // namespace
