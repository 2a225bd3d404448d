// FARSIDE_CHECK, `farside status`, and the ways to see the traffic. The whole program runs under
// scripts/isolated.

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

#include "os/fd.hpp"
#include "shell.hpp"

namespace {

using testing::ContainsRegex;

const std::string over_tcp = "FARSIDE_TRANSPORT=ofi ";

// A regular expression for the lines that mistakes.c marks with that name.
std::string site_of(const std::string& mistake) {
    std::string numbers;
    const auto source = farside::os::read_file(SOURCE_DIR "/tests/job/mistakes.c");
    for (int number = 0; const std::string& line : lines_of(source.value_or(""))) {
        ++number;
        if (line.ends_with("/* " + mistake + " */"))
            numbers += fmt::format("{}{}", numbers.empty() ? "" : "|", number);
    }
    return "mistakes.c:(" + numbers + ")[^0-9]";
}

const std::string checked = with_plain_heap + "FARSIDE_CHECK=1 oshrun -n 2 mistakes ";

TEST(Checks, EachMistakeIsNamedWithItsRoutinePeAndLine) {
    const std::initializer_list<std::pair<std::string, std::string>> reports{
        {"count", "shmem_long_sum_reduce: .*(nelems=2.*PE 1.*nelems=3|nelems=3.*PE 0.*nelems=2)"},
        {"buffer", "shmem_long_sum_reduce: .*dest=globals.[0-9]+,.* but PE . calls .*dest=globals"},
        {"root", "shmem_long_broadcast: .*(PE_root=0.*PE_root=1|PE_root=1.*PE_root=0)"},
        {"size", "shmem_malloc: .*(size=2.*size=3|size=3.*size=2)"},
        {"order",
         "shmem_.*(max_reduce.* but PE 1 .*barrier_all|barrier_all.* but PE 0 .*max_reduce)"},
        {"teams", "deadlock, .*PE 0: shmem_team_sync at .*; PE 1: shmem_barrier_all at"},
        {"overrun", "shmem_long_p: 8 bytes at offset 64 run past the end .* which has 64"},
        {"strided", "shmem_long_iget: 72 bytes at offset 0 run past the end"},
        {"local", "shmem_long_get: 16 bytes at offset 0 run past the end .* which has 8"},
        {"store", "shmem_free: a store has changed byte 8 of the block"},
        {"freed", "shmem_long_atomic_add: .* the one of 8 bytes .* has been freed"},
        {"misaligned", "shmem_int_atomic_inc: address .* is misaligned"},
        {"lock", "shmem_clear_lock: this PE does not hold the lock"},
        {"source", "shmem_quiet: the source of shmem_long_put_nbi at .* has changed"},
    };
    for (const auto& [mistake, report] : reports) {
        SCOPED_TRACE(mistake);
        const Outcome outcome = shell(checked + mistake);
        expect_one_message(outcome, 1, "PE [01]: " + report);
        EXPECT_THAT(outcome.err, ContainsRegex(site_of(mistake)));
    }
}

TEST(Checks, FreedMemoryIsPoisonedAndACorrectProgramPasses) {
    EXPECT_EQ(shell(checked + "poison"), (Outcome{0, "dbdbdbdbdbdbdbdb\n", ""}));
}

TEST(Checks, OnePesSettingCountsForAllOnAnyHost) {
    const std::string job = "across abb bash -c 'FARSIDE_CHECK=$((PMI_RANK == 1)) exec mistakes ";
    EXPECT_THAT(with_two_hosts(job + "root'").err, ContainsRegex("but PE . calls .*PE_root"));
    EXPECT_THAT(with_two_hosts(job + "teams'").err,
                ContainsRegex("deadlock, .*; PEs 1-2: shmem_barrier_all at mistakes.c"));
}

// Starts a stuck job, and prints its status once that has settled.
std::string status_script(const std::string& launcher) {
    return launcher + R"( mistakes stuck &
        for _ in {1..200}; do
            farside status $! >report 2>/dev/null
            grep -q 'PEs 0-2: shmem_barrier_all.*, [1-9]' report && grep -q polling report && break
        sleep 0.1; done
        touch enough; cat report; wait $!)";
}

TEST(Status, SaysWhatEachPeWaitsFor) {
    const std::string report =
        "PEs 0-2: shmem_barrier_all( at mistakes.c:[0-9]+)?, [0-9]+ s\nPE 3: polling with "
        "shmem_long_test\n"
        "PE 4: outside the library\n";
    const Outcome here = shell(status_script("oshrun -n 5"));
    EXPECT_THAT(here.out, testing::MatchesRegex(report)) << here;
    EXPECT_EQ(here.status, 0);
}

// Both hosts' control blocks are on this machine, so each gives the whole report.
TEST(Status, CoversAllHostsAndABusyPeIsNotTakenForDead) {
    const Outcome outcome =
        with_two_hosts("export FARSIDE_TIMEOUT=1\n" + status_script("across aabbb"));
    EXPECT_THAT(outcome.out,
                testing::MatchesRegex("(The job of process [0-9]+:\nPEs 0-2: [^\n]*\nPE 3: "
                                      "polling [^\n]*\nPE 4: outside the library\n){2}"));
    EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Status, NamesItsRemedyWithoutAJob) {
    expect_one_message(shell("farside status $$"), 1,
                       "neither process .* name a PE or its launcher");
}

TEST(Traffic, StatisticsCoverOperationsPeersAndRails) {
    const Outcome outcome =
        shell("FARSIDE_STATS=1 " + over_tcp + "oshrun -n 2 network-scenarios bulk");
    for (const char* line :
         {"PE 0: stats: shmem_putmem: 2 calls, 34603008 bytes, [0-9.]+ s",
          "PE 1: stats: with PE 0: 2 calls, 34603008 bytes",
          "PE 0: stats: rail lo, posting transfers: [0-9]+ calls, 34603008 bytes",
          "PE 0: stats: rail lo, sending: [0-9]+ calls, [0-9]+ bytes",
          "PE 0: stats: rail lo, completing: [0-9]+ calls, [0-9]+ bytes"}) {
        EXPECT_THAT(outcome.err, ContainsRegex(line));
    }
    EXPECT_THAT(shell("FARSIDE_STATS=1 oshrun -n 2 mistakes none").err,
                ContainsRegex("PE 0: stats: mapped memory: 1 calls, 8 bytes"))
        << "even inline paths are counted";
}

TEST(Traffic, OneTraceHoldsEveryCallOfEveryPe) {
    const Outcome outcome = shell(
        "export FARSIDE_TRACE='a \"trace\"'; oshrun -n 3 scenarios hello >&2 && oshrun -n 2 "
        "network-scenarios many_calls && cat a*");
    const auto events = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(events[0]["args"]["version"], 1);
    std::map<int, long> calls;
    for (const auto& event : events) {
        if (event["name"] == "process_name") calls[event["pid"].get<int>()] += 0;
        if (event["name"] != "shmem_long_p") continue;
        EXPECT_GE(event["ts"].get<double>(), 0);
        calls[event["pid"].get<int>()] += event["args"]["calls"].get<long>();
    }
    EXPECT_EQ(calls, (std::map<int, long>{{0, 20'000}, {1, 20'000}}));
}

TEST(Traffic, ATraceNeverReplacesAnotherFile) {
    const Outcome outcome =
        shell("echo precious >notes; FARSIDE_TRACE=notes oshrun -n 2 scenarios hello; cat notes");
    expect_one_message(outcome, 0,
                       "PE .: shmem_init: FARSIDE_TRACE=\"notes\" exists, and is no trace");
    EXPECT_EQ(outcome.out, "precious\n");
}

TEST(Traffic, TheLogDecodesPackets) {
    const Outcome outcome =
        shell("FARSIDE_LOG=packets " + over_tcp + "oshrun -n 2 network-scenarios busy_target");
    for (const char* line : {"PE 0: lo sends [0-9]+ bytes for #....: hello from session",
                             "PE 1: lo gets +atomic add, fetching, on 8 bytes",
                             "PE 0: lo gets [0-9]+ bytes for #....: reply 0: done"}) {
        EXPECT_THAT(outcome.err, ContainsRegex(line));
    }
}

TEST(Traffic, TheCxxApiIsRecordedToo) {
    const Outcome outcome = shell(R"(export FARSIDE_STATS=1 FARSIDE_TRACE=trace
        $BUILD/examples/cache_pages decode . >&2 & $BUILD/examples/cache_pages prefill . >&2 && wait $! && cat trace)");
    EXPECT_THAT(outcome.err, ContainsRegex("process [0-9]+: stats: with peer 1: [0-9]+ calls"));
    EXPECT_THAT(nlohmann::json::parse(outcome.out).dump(), ContainsRegex(R"("name":"put)"));
}

}  // namespace
