#include <nlohmann/json.hpp>

#include "job/shell.hpp"

namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

const std::string build_scenarios =
    R"(oshcc -O2 -D_GNU_SOURCE -pthread "$SOURCE/tests/job/scenarios.c" )";
const Outcome silent_success{0, "", ""};

TEST(Toolchain, HeadersAreCleanInEveryDialect) {
    EXPECT_EQ(shell(R"(set -e
        for name in p g put get test set size long_p uint N T fetch_add; do echo "#define $name ("; done >macros.h
        printf '#include <mpp/shmem.h>\n#include <shmemx.h>\n#include <pshmem.h>\n' >all.c
        printf '#include "macros.h"\nlong f(long* x) { return shmem_g(x, 0); }\n' | cat all.c - >generic.c
        printf 'extern "C" {\n#include <shmem.h>\n}\n' | cat - generic.c >wrapped.cpp
        strict='-O2 -Wall -Wextra -pedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Werror -c'
        for standard in c99 gnu99 c11; do oshcc -std=$standard $strict -Wstrict-prototypes all.c; done
        oshcc -std=c11 $strict generic.c
        oshcc -std=gnu89 -O2 -Wall -Werror -c all.c
        for standard in c++11 c++20; do oshc++ -std=$standard $strict -Wold-style-cast wrapped.cpp; done)"),
              silent_success);
}

TEST(Toolchain, EveryDeclaredRoutineIsExportedAndNothingElse) {
    EXPECT_EQ(shell(R"(set -eo pipefail
        echo '#include <pshmem.h>' | oshcc -std=c99 -E -P -xc - | grep -oP '\bp?shmem_\w+(?= *\()' >declared
        sed -n 's/^shmem_\([a-z0-9]*_p\)$/farside_pure_\1/p' declared >inline && cat inline >>declared
        printf '%s\n' start_pes _my_pe _num_pes shmalloc shmemalign shrealloc shfree farside_shmem_window_v1 >>declared
        nm -D --defined-only -j "$BUILD/lib/libfarside-shmem.so" | sort | diff - <(sort declared))"),
              silent_success);
}

TEST(Toolchain, GlobalsAreSharedHoweverTheProgramIsLinked) {
    for (const char* flags : {"-no-pie -fno-pie", "-Wl,-z,norelro", "-Wl,-z,now"}) {
        const Outcome outcome = shell(build_scenarios + flags +
                                      " && FARSIDE_CHECK=0 SHMEM_DEBUG=1 oshrun -n 2 a.out hello");
        EXPECT_EQ(outcome.out, "2 of 2\n") << flags << outcome;
        EXPECT_THAT(outcome.err, HasSubstr("inline paths on")) << flags;
    }
}

TEST(Toolchain, AProfilerSeesInlinedCalls) {
    const std::string profiler = R"("$SOURCE/tests/tools/profiler.c")";
    const std::string library = "oshcc -O2 -shared -fPIC -o libprofiler.so " + profiler + " && ";
    std::vector<std::string> builds{
        build_scenarios + profiler,
        library + build_scenarios + "-no-pie -fno-pie ./libprofiler.so"};
    // A sanitizer's run time insists on being loaded first.
    if (!sanitized)
        builds.push_back(library + build_scenarios + "&& export LD_PRELOAD=$PWD/libprofiler.so");
    for (const std::string& build : builds) {
        const Outcome outcome = shell(build + " && oshrun -n 2 ./a.out hello finalize");
        EXPECT_THAT(lines_of(outcome.out), UnorderedElementsAre("2 of 2", "1 call", "1 call"))
            << build << outcome;
    }
}

TEST(Toolchain, TheLibraryCanBeLoadedByDlopenAmongThreads) {
    if (sanitized) GTEST_SKIP() << "a sanitized library needs a sanitized host";
    EXPECT_EQ(shell(R"(cat >module.c <<'END'
#include <shmem.h>
int run(void) {
    shmem_init();
    long* word = shmem_calloc(1, sizeof *word);
    shmem_long_atomic_inc(word, 0);
    shmem_barrier_all();
    long count = shmem_long_g(word, 0);
    shmem_finalize();
    return count != 3;
}
END
        cat >host.c <<'END'
#include <dlfcn.h>
#include <pthread.h>
static _Atomic long counts[1 << 20] = {1}, counting = 1;
static void* count(void* own) {
    for (; counting; ++*(long*)own) ++counts[1];
    return 0;
}
int main(void) {
    long own = 0;
    pthread_t thread;
    pthread_create(&thread, 0, count, &own);
    while (!counts[1]) {}
    int failed = ((int (*)(void))dlsym(dlopen("./module.so", RTLD_NOW | RTLD_GLOBAL), "run"))();
    counting = 0;
    pthread_join(thread, 0);
    return failed || counts[1] != own;
}
END
        oshcc -O2 -shared -fPIC module.c -o module.so && cc host.c -pthread -ldl &&
            oshrun -n 3 --bind-to none ./a.out)"),
              silent_success);
}

TEST(Toolchain, TheBuildFolderCanBeMovedAnywhere) {
    EXPECT_EQ(shell(R"(set -e
        place='odd, $name'
        mkdir -p "$place/lib"
        cp -a "$BUILD"/{bin,include} "$place"
        cp -a "$BUILD"/lib/libfarside-{shmem,fork}.so* "$place/lib"
        cp "$SOURCE/examples/heat.c" 'my *.c'
        "$place/bin/oshcc" -c 'my *.c' -o 'my heat.o'
        "$place/bin/oshcc" 'my heat.o'
        ldd a.out | grep -F "$place" >/dev/null
        "$place/bin/oshrun" -n 2 ./a.out >/dev/null)"),
              silent_success);
}

// The allocator here registers its fork handlers as early as a program can, and tcmalloc by another
// symbol than usual.
TEST(Toolchain, ChildrenCanUseAnAllocatorWhoseStateIsInTheGlobals) {
    if (sanitized) GTEST_SKIP() << "a sanitizer brings its own allocator";
    EXPECT_EQ(shell(R"(cat >p.c <<'END'
#include <pthread.h>
#include <shmem.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long taken, given;
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static void early(void) { pthread_atfork(lock, unlock, unlock); }
__attribute__((section(".preinit_array"))) void (*hook)(void) = early;
static int allocate(void) {
    for (size_t bytes = 8; bytes < 4 << 20; bytes *= 2) { void* volatile block = malloc(bytes); free(block); }
    lock();
    const int consistent = taken++ == given++;
    unlock();
    return consistent;
}
static void* keep_allocating(void* unused) { for (;;) allocate(); }
int main(void) {
    shmem_init();
    pthread_t thread;
    pthread_create(&thread, NULL, keep_allocating, NULL);
    for (int i = 0, status; i < 200; i++) {
        if (fork() == 0) alarm(20), _exit(!allocate());
        if (wait(&status) < 0 || status != 0) return 1;
    }
    shmem_finalize();
}
END
        oshcc p.c $(cc -print-file-name=libtcmalloc_minimal.a) -lstdc++ -pthread && oshrun -n 2 ./a.out)"),
              silent_success);
}

TEST(Toolchain, PutsSurviveLinkTimeOptimisation) {
    EXPECT_EQ(shell(R"(cat >a.c <<'END'
#include <shmem.h>
void put_nine(long* word);
int main(void) {
    static long words[2];
    shmem_init();
    shmem_long_p(words, 7, 0), put_nine(words + 1), shmem_barrier_all();
    return words[0] != 7 || words[1] != 9;
}
END
        printf '#include <shmem.h>\nvoid put_nine(long* word) { shmem_long_p(word, 9, 0); }' >b.c
        oshcc -O2 -flto -c a.c && oshcc -O2 -flto -DFARSIDE_SHMEM_NO_INLINE -c b.c && oshcc -O2 -flto a.o b.o &&
        ./a.out && FARSIDE_CHECK=1 ./a.out)"),
              silent_success);
}

TEST(Toolchain, WrappersShowAndChangeTheirCommand) {
    EXPECT_THAT(shell("FARSIDE_CC='ccache clang' oshcc --showme x.c").out,
                testing::MatchesRegex("ccache clang -I.* x.c .*-lfarside-shmem.*"));
    EXPECT_THAT(shell("oshc++ --showme -c x.cpp").out, testing::EndsWith(" -c x.cpp\n"));
    EXPECT_THAT(shell("oshcc --showme -c \"it's mine.c\"").out,
                testing::EndsWith(" -c 'it'\\''s mine.c'\n"));
    EXPECT_EQ(shell("oshcc -v 2>/dev/null"), silent_success);
}

TEST(Oshnvcc, BuildsAProgramThatSaysWhatItLacks) {
    const Outcome outcome = shell(R"(cp "$SOURCE/examples/ring.cu" . && oshnvcc -c ring.cu &&
        oshnvcc ring.o -o ring && CUDA_VISIBLE_DEVICES= oshrun -n 2 ./ring)");
    expect_one_message(outcome, 1,
                       "PE .: nvshmem_init: (this needs NVIDIA's driver|CUDA cannot start)");
}

TEST(Toolchain, BenchReportsEveryTable) {
    const Outcome outcome = shell("farside bench --json");
    ASSERT_EQ(outcome.status, 0) << outcome;
    const auto report = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(report.at("pes"), 2);
    for (const char* table : {"latency", "rate", "bandwidth"}) {
        ASSERT_FALSE(report.at(table).empty());
        for (const auto& figure : report.at(table)) EXPECT_GT(figure.at("value"), 0) << figure;
    }
    EXPECT_THAT(shell("farside bench -n 3").out,
                testing::ContainsRegex("on 3 PEs.*barrier +[0-9]"));
}

}  // namespace
