#include <regex>
#include <set>

#include "job/shell.hpp"

namespace {

using testing::HasSubstr;

// The lines of `body` count from 1. `me` and `other` are the two PEs.
std::string program_of(const std::string& body) {
    return R"(cat >p.c <<'END'
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <semaphore.h>
#include <shmem.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __cplusplus
#include <barrier>
#include <future>
#include <numeric>
#include <thread>
#include <vector>
#endif
static long x, y, array[100000];
static uint64_t signal_word;
static int me, other;
int main(void) {
    volatile long sink = 0;
    long local = 0;
    int level;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &level);
    me = shmem_my_pe(), other = 1 - me;
#line 1
)" + body.substr(body.starts_with('\n') ? 1 : 0) +
           "\n    shmem_finalize();\n}\nEND\n";
}

Outcome run(const std::string& body, const std::string& compiler = "oshcc",
            const std::string& launch = "") {
    return shell(program_of(body) + compiler + " --races -w -O2 p.c && " + launch +
                 " oshrun -n 2 ./a.out");
}

// "1-2 4-4", for the pairs of lines that are reported.
std::string races_in(const Outcome& outcome) {
    std::set<std::string> pairs;
    const std::regex report("data race on .*\n.* at p.c:([0-9]+) .*\n.* at p.c:([0-9]+) ");
    for (auto found = std::sregex_iterator(outcome.err.begin(), outcome.err.end(), report);
         found != std::sregex_iterator(); ++found) {
        const std::set<int> lines{std::stoi((*found)[1]), std::stoi((*found)[2])};
        EXPECT_TRUE(
            pairs.insert(std::to_string(*lines.begin()) + "-" + std::to_string(*lines.rbegin()))
                .second)
            << outcome;
    }
    EXPECT_EQ(outcome.status, pairs.empty() ? 0 : 66) << outcome;
    std::string text;
    for (const std::string& pair : pairs) text += (text.empty() ? "" : " ") + pair;
    return text;
}

class Races : public testing::Test {
    void SetUp() override {
        if (sanitized) GTEST_SKIP() << "--races cannot be combined with a sanitizer";
    }
};

TEST_F(Races, AReportNamesBothAccessesTheMemoryAndTheRemedy) {
    EXPECT_THAT(run(R"(
        if (me == 0) shmem_long_p(&array[3], 1, 1);
        shmem_sync_all();
        if (me == 1) sink = array[3];)")
                    .err,
                testing::StartsWith("farside: data race on byte 24 of `array`, on PE 1\n"
                                    "  PE 0: shmem_long_p at p.c:1 writes it\n"
                                    "  PE 1: a load at p.c:3 reads it\n"
                                    "  To order them, complete the first with shmem_quiet"));
    const Outcome on_heap = run(R"(
        long* block = shmem_calloc(4, sizeof(long));
        for (int i = 0; i < 1000; i++) shmem_long_p(block + 1, i, other);)");
    EXPECT_EQ(races_in(on_heap), "2-2");
    EXPECT_THAT(on_heap.err,
                HasSubstr("byte 8 of the block of 32 bytes from shmem_calloc at p.c:1"));
    EXPECT_THAT(on_heap.err, HasSubstr("call shmem_fence or shmem_quiet between them"));
    EXPECT_THAT(on_heap.err, HasSubstr("found 1 data race\n"));
}

TEST_F(Races, FailTheJobHoweverItEnds) {
    const std::string race = "if (me == 0) shmem_long_p(&x, 1, 1), shmem_long_p(&x, 2, 1); ";
    EXPECT_EQ(races_in(run(race + "return 0;")), "1-1");
    EXPECT_EQ(races_in(run(race + "if (me == 0) shmem_global_exit(0); pause();")), "1-1");
    EXPECT_EQ(races_in(run(race + "shmem_finalize(); shmem_init();")), "1-1");
    const Outcome failing = run(race + "if (me == 0) exit(3); pause();");
    EXPECT_EQ(failing.status, 3);
    EXPECT_THAT(failing.err, HasSubstr("data race on `x`"));
    EXPECT_THAT(
        run("if (me == 0) shmem_long_p(&x, 1, 1); shmem_sync_all(); assert(x == 2 * me);").err,
        HasSubstr("data race on `x`"));
    EXPECT_THAT(run("if (me == 0) shmem_barrier_all();").err,
                HasSubstr("which has already finalized"));
}

TEST_F(Races, AreFoundAcrossHosts) {
    const Outcome outcome =
        with_two_hosts("cat >source <<'TEXT'\n" +
                       std::regex_replace(program_of(R"(
        if (me == 3) shmem_long_p(&x, 1, 1);
        if (me == 0) sink = shmem_long_g(&x, 1);
        shmem_long_p(&y, 1, (me + 1) % 4);
        shmem_barrier_all();
        sink = y;)"),
                                          std::regex("END"), "STOP") +
                       "TEXT\nbash source && oshcc --races p.c && across aabb ./a.out");
    EXPECT_EQ(races_in(outcome), "1-2");
}

TEST_F(Races, ABufferIsInUseUntilItsOperationEnds) {
    EXPECT_EQ(races_in(run(R"(
        long* buffer = malloc(800);
        shmem_long_get_nbi(buffer, array, 100, other);
        shmem_fence();
        memcpy(&local, buffer + 99, 8);
        shmem_quiet();
        buffer[0] = 1;
        shmem_long_put_nbi(array + 100, buffer, 100, other);
        sink = buffer[1];
        free(buffer);)")),
              "2-4 7-9");
    // The answer to a signal shows that its data has arrived.
    EXPECT_EQ(races_in(run(R"(
        shmem_long_put_signal_nbi(&x, &local, 1, &signal_word, 1, SHMEM_SIGNAL_ADD, other);
        shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, 1);
        shmem_long_atomic_set(&y, 1, other);
        shmem_long_wait_until(&y, SHMEM_CMP_EQ, 1);
        local = 1;)")),
              "");
}

TEST_F(Races, ASignalAnnouncesOnlyItsOwnData) {
    const std::string sender = R"(
        if (me == 0) shmem_long_p(&y, 1, 1);
        if (me == 0) shmem_long_put_signal(&x, &local, 1, &signal_word, 1, SHMEM_SIGNAL_SET, 1);
        if (me == 0) shmem_long_put_signal(array, &local, 1, &signal_word, 2, SHMEM_SIGNAL_SET, 1);
        if (me == 1) shmem_signal_wait_until(&signal_word, )";
    const std::string reader = R"();
        if (me == 1) sink = y;
        if (me == 1) sink = x;)";
    EXPECT_EQ(races_in(run(sender + "SHMEM_CMP_EQ, 2" + reader + " sink = array[0];")), "1-5 2-6");
    EXPECT_EQ(races_in(run(sender + "SHMEM_CMP_GE, 1" + reader)), "1-5");
}

TEST_F(Races, AWaitSeesOnlyItsWordOfAPut) {
    EXPECT_EQ(races_in(run(R"(
        long ones[2] = {1, 1};
        shmem_long_put(array, ones, 2, other);
        shmem_long_wait_until(&array[1], SHMEM_CMP_EQ, 1);
        array[1] = 0;
        sink = array[0];)")),
              "2-5");
}

TEST_F(Races, AWaitSeesOnlyItsBytesOfAWord) {
    EXPECT_EQ(races_in(run(R"(
        shmem_int_put((int*)&x, ((int[]){1, 1}), 2, other);
        shmem_int_wait_until((int*)&x + 1, SHMEM_CMP_EQ, 1);
        sink = *(int*)&x;)")),
              "1-3");
}

TEST_F(Races, LoadsThatOnlyTheOptimiserWouldMakeAreNone) {
    const std::string body = R"(
        shmem_long_p(&x, 1, other);
        for (int i = 1; i < 1000 + me; i++) array[i] += array[i + 1000] < 0 ? x : 1;
        for (int i = 1; i < 1000 + me; i++) if (array[i] < 0) x += i;
        shmem_barrier_all();)";
    EXPECT_EQ(races_in(run(body, "oshcc")), "");
    EXPECT_EQ(races_in(run(body, "FARSIDE_CC=clang-19 oshcc")), "");
}

TEST_F(Races, ASignalHandlerMayUseAtomics) {
    EXPECT_EQ(races_in(run(R"(
        void tick(int number) { __atomic_fetch_add(&y, 1, __ATOMIC_RELAXED); }
        if (signal(SIGALRM, tick) != SIG_DFL || signal(SIGALRM, tick) != tick) exit(1);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        while (*(volatile long*)&y < 1000) { void* volatile block = malloc(100000); free(block); }
        signal(SIGALRM, SIG_IGN);)")),
              "");
}

TEST_F(Races, PollingWithLoadsIsOneRace) {
    EXPECT_EQ(races_in(run(R"(
        shmem_long_p(&x, 1, other), shmem_fence();
        shmem_long_p(&y, 1, other);
        while (*(volatile long*)&y == 0);
        sink = x;)")),
              "2-3");
}

TEST_F(Races, AtomicsMustAgree) {
    EXPECT_EQ(races_in(run(R"(
        shmem_ctx_t shared;
        shmem_team_create_ctx(SHMEM_TEAM_SHARED, 0, &shared);
        if (me == 0) shmem_long_atomic_add(&x, 1, 0), shmem_long_atomic_add(&y, 1, 0);
        if (me == 1) shmem_ulonglong_atomic_add((unsigned long long*)&x, 1, 0);
        if (me == 1) shmem_double_atomic_set((double*)&x, 1, 1 - me);
        if (me == 1) shmem_ctx_long_atomic_add(shared, &y, 1, 0);)")),
              "3-5 3-6 4-5");
}

TEST_F(Races, CollectivesUseTheirBuffers) {
    EXPECT_EQ(races_in(run(R"(
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &x, &y, 1);
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &y, &x, 1);
        if (me == 0) shmem_long_p(&y, 1, 1);
        shmem_long_collect(SHMEM_TEAM_WORLD, array, &x, 1);
        if (me == 0) sink = shmem_long_g(&array[1], 1);
        if (me == 0) sink = shmem_long_g(&array[2], 1);)")),
              "2-3 4-5");
}

TEST_F(Races, ABarrierWithoutAQuietOfTheContextGetsAWarning) {
    const Outcome outcome = run(R"(
        shmem_ctx_t context;
        shmem_ctx_create(0, &context);
        shmem_ctx_long_p(context, &x, 1, other);
        shmem_barrier_all();
        sink = x;)");
    EXPECT_EQ(races_in(outcome), "");
    EXPECT_THAT(outcome.err, HasSubstr("warning: no quiet completes a write to `x`"));
}

TEST_F(Races, PointersLeadToOtherPes) {
    EXPECT_EQ(races_in(run(R"(
        if (me == 0) *(long*)shmem_ptr(&x, 1) = 1;
        if (me == 0) __atomic_store_n((long*)shmem_ptr(&y, 1), 1, __ATOMIC_RELEASE);
        if (me == 0) *(long*)shmem_ptr(array, 1) = 1;
        if (me == 1) while (__atomic_load_n(&y, __ATOMIC_ACQUIRE) == 0);
        if (me == 1) sink = x;
        if (me == 1) sink = array[0];)")),
              "3-6");
}

TEST_F(Races, FreedMemoryStartsAfresh) {
    EXPECT_EQ(races_in(run(R"(
        shmem_ctx_t context;
        shmem_ctx_create(0, &context);
        long* block = shmem_malloc(8);
        shmem_ctx_long_p(context, block, 1, other);
        shmem_free(block);
        block = shmem_malloc(8), *block = 1;)")),
              "4-5");
}

constexpr const char* cxx = "oshc++ -std=c++20 -pthread -x c++";

TEST_F(Races, ThreadsAreOrderedOnlyByTheirOwnSynchronisation) {
    EXPECT_EQ(races_in(run(R"(
        std::thread getter([&] { shmem_long_get(&local, &x, 1, other); });
        sink = std::accumulate(&local, &local + 1, 0L);
        getter.join();
        sink = local;)",
                           cxx)),
              "1-2");
    EXPECT_EQ(races_in(run(R"(
        const auto use = [&] { shmem_long_get_nbi(&local, &x, 1, other), shmem_quiet(); local++; };
        const auto in_threads = [](auto body) { std::vector<std::jthread> all; for (int i = 0; i < 3; i++) all.emplace_back(body, i); };
        std::mutex mutex; std::condition_variable changed; std::barrier barrier(3); std::once_flag once;
        std::atomic<int> turn = 0; int plain_turn = 0; sem_t semaphore; sem_init(&semaphore, 0, 1);
        in_threads([&](int) { const std::scoped_lock lock(mutex); use(); });
        in_threads([&](int i) { std::unique_lock lock(mutex); changed.wait(lock, [&] { return plain_turn == 2 - i; }); use(); plain_turn++; changed.notify_all(); });
        in_threads([&](int i) { while (turn != i) std::this_thread::yield(); use(); turn++; });
        in_threads([&](int i) { for (int round = 0; round < 3; round++) { if (round == i) use(); barrier.arrive_and_wait(); } });
        in_threads([&](int) { sem_wait(&semaphore); use(); sem_post(&semaphore); });
        in_threads([&](int) { std::call_once(once, use); sink = local; });
        in_threads([&](int) { static const bool done = (use(), true); sink = local + done; });
        in_threads([&](int i) { usleep(20000 * i); void* own = mmap(nullptr, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); shmem_getmem(own, array, 64, other); munmap(own, 4096); });
        std::async(std::launch::async, use).get(); use();
        for (int i = 0; i < 600; i++) std::thread([&] { long own[2]; shmem_long_get(own, array, 2, other); std::vector<long> block(2); shmem_long_get(block.data(), array, 2, other); sem_post(&semaphore); }).detach();
        for (int i = 0; i < 601; i++) sem_wait(&semaphore);)",
                           cxx)),
              "");
}

TEST_F(Races, OpenMpsConstructsOrderItsThreads) {
    const std::string use = "shmem_long_get_nbi(&local, &x, 1, other), shmem_quiet();";
    const auto with_openmp = [&](const std::string& body) {
        return races_in(run(std::regex_replace(std::regex_replace(body, std::regex("USE"), use),
                                               std::regex("@([^@]*)@"), "_Pragma(\"omp $1\")"),
                            "oshcc -fopenmp", "OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive"));
    };
    EXPECT_EQ(with_openmp(R"(
        @parallel@ { @critical@ USE @barrier@ @single@ USE sink = local; @barrier@ @master@ USE }
        @parallel for ordered schedule(dynamic)@ for (int i = 0; i < 9; i++) { @ordered@ USE }
        @parallel for schedule(dynamic)@ for (int i = 0; i < 9; i++) shmem_long_p(array + i, i, other);
        @parallel@ { @sections@ { @section@ USE @section@ y++; } @for@ for (int i = 0; i < 9; i++) sink = local; }
        @parallel@ @single@ { USE @task@ USE @taskwait@ USE @taskgroup@ { @task@ USE } USE @task depend(out: local)@ USE @task depend(inout: local)@ USE }
        @parallel@ @single@ { @taskloop@ for (int i = 0; i < 9; i++) sink = local; USE }
        @parallel@ @single@ for (int i = 0; i < 50; i++) { long own[2 + me]; own[0] = i; @task firstprivate(own)@ shmem_long_get(own, &x, 1, other); }
        int ran[5] = {0};
        @parallel sections@ { @section@ ran[0]++; @section@ ran[1]++; @section@ ran[2]++; @section@ ran[3]++; @section@ ran[4]++; }
        for (int i = 0; i < 5; i++) if (ran[i] != 1 || y != 1) exit(1);
        USE)"),
              "");
    EXPECT_EQ(with_openmp(R"(
        @parallel sections@ { @section@ USE
            @section@ sink = local; }
        @parallel@ { @single nowait@ USE
            sink = local; })"),
              "1-2 3-4");
}

TEST_F(Races, ClangInstrumentsToo) {
    EXPECT_EQ(races_in(run(R"(
        shmem_long_p(&x, 1, other), shmem_long_p(array + 50, 1, other);
        sink = x;
        memset(array, 1, 800);)",
                           "FARSIDE_CC=clang-19 oshcc -gdwarf-4")),
              "1-2 1-3");
}

TEST_F(Races, MemoryIsBoundedAndForgettingIsNoAlarm) {
    const std::string traffic = R"(
        if (me == 0) shmem_long_p(&x, 1, 1), shmem_fence(), shmem_long_atomic_set(&y, 1, 1);
        for (int i = 0; i < 100000; i++) { shmem_long_p(array + i, i, other); if (BARRIERS && i % 1000 == 0) shmem_barrier_all(); }
        shmem_sync_all();
        if (me == 1) shmem_long_wait_until(&y, SHMEM_CMP_EQ, 1), sink = x;)";
    const Outcome forgetful = run(traffic, "oshcc -DBARRIERS=0", "FARSIDE_RACE_MEMORY=2m");
    EXPECT_EQ(races_in(forgetful), "");
    EXPECT_THAT(forgetful.err, HasSubstr("has filled its 2 MiB and forgotten some accesses"));
    EXPECT_EQ(run(traffic, "oshcc -DBARRIERS=1", "FARSIDE_RACE_MEMORY=2m"), (Outcome{0, "", ""}));
    EXPECT_EQ(run(traffic, "oshcc -DBARRIERS=0"), (Outcome{0, "", ""}));
}

TEST_F(Races, TheExampleHasNone) {
    EXPECT_EQ(shell("oshcc --races -O2 $SOURCE/examples/heat.c && oshrun -n 3 ./a.out >/dev/null"),
              (Outcome{0, "", ""}));
}

}  // namespace
