#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "spmd.hpp"

namespace {

long initialised_global = 42;
std::array<long, 1 << 22> zeroed_global;
constexpr std::array<long, 3> constant{7, 8, 9};

int status_of(pid_t child) {
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return status;
}

TEST(Memory, PointersReachTheHeapAndTheGlobals) {
    const Symmetric<long> on_heap;
    EXPECT_EQ(shmem_long_g(&initialised_global, next()), 42);
    for (long* object : {on_heap.data(), &initialised_global, &zeroed_global.back()}) {
        shmem_barrier_all();
        EXPECT_TRUE(shmem_addr_accessible(object, next()));
        EXPECT_EQ(shmem_ptr(object, me()), object);
        auto* const theirs = static_cast<long*>(shmem_ptr(object, next()));
        ASSERT_EQ(theirs != nullptr, is_mapped(next()));
        if (theirs != nullptr) *theirs = stamp(me(), 0);
        if (theirs == nullptr) shmem_long_p(object, stamp(me(), 0), next());
        shmem_barrier_all();
        EXPECT_EQ(*object, stamp(previous(), 0));
    }
}

TEST(Memory, QueriesAnswerForWhatIsNotSymmetric) {
    const std::vector<long> private_heap(1);
    const long on_stack = 0;
    for (const long* object : {private_heap.data(), &on_stack, static_cast<const long*>(nullptr)}) {
        EXPECT_FALSE(shmem_addr_accessible(object, next()));
        EXPECT_EQ(shmem_ptr(object, next()), nullptr);
    }
    EXPECT_EQ(shmem_ptr(&initialised_global, pes()), nullptr);
    EXPECT_EQ(shmem_team_ptr(SHMEM_TEAM_INVALID, &initialised_global, 0), nullptr);
}

TEST(Memory, ConstantsCanBeRead) { EXPECT_EQ(shmem_long_g(&constant[2], next()), 9); }

TEST(Memory, AForkedChildHasItsOwnGlobalsAndCannotWriteOurHeap) {
    static volatile long global = 0;
    const Symmetric<long> on_heap;
    global = on_heap.value() = zeroed_global[12345] = 1;
    std::array<int, 2> go{};
    ASSERT_EQ(pipe(go.data()), 0);

    const pid_t child = fork();
    if (child == 0) {
        char byte = 0;
        const bool as_at_the_fork = read(go[0], &byte, 1) == 1 && global == 1 &&
                                    zeroed_global[12345] == 1 && on_heap.value() == 1;
        global = on_heap.value() = zeroed_global[999999] = 3;
        _exit(as_at_the_fork ? 0 : 1);
    }
    global = 2;
    ASSERT_EQ(write(go[1], "x", 1), 1);
    EXPECT_EQ(status_of(child), 0);
    close(go[0]);
    close(go[1]);

    shmem_barrier_all();
    EXPECT_EQ(shmem_long_g(const_cast<long*>(&global), next()), 2);
    EXPECT_EQ(shmem_long_g(on_heap, next()), 1);
    EXPECT_EQ(zeroed_global[999999], 0);
}

TEST(Memory, SystemAndPopenWork) {
    const Symmetric<long> word;
    EXPECT_EQ(WEXITSTATUS(std::system("exit 7")), 7);
    std::FILE* output = popen("echo hello", "r");
    ASSERT_NE(output, nullptr);
    std::array<char, 16> line{};
    EXPECT_STREQ(std::fgets(line.data(), line.size(), output), "hello\n");
    EXPECT_EQ(pclose(output), 0);
    shmem_long_p(word, 1, next());
    shmem_barrier_all();
    EXPECT_EQ(word.value(), 1);
}

}  // namespace
