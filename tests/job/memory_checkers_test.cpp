// AddressSanitizer and Valgrind on the symmetric heap.

#include <fmt/format.h>

#include "shell.hpp"

namespace {

using testing::HasSubstr;

std::string program_with(const std::string& mistake) {
    return R"(cat >p.c <<'END'
#include <shmem.h>
int main(void) { int fork(void), wait(int*), execl(const char*, const char*, ...), status;
    shmem_init();
    const int other = 1 - shmem_my_pe();
    long local[6] = {0};
    char* odd = shmem_malloc(13);
    long* block = shmem_calloc(5, sizeof(long));
    long* freed = shmem_malloc(40);
    shmem_free(freed);
    long* later = shmem_malloc(40);
    volatile long sink = block[4] + (odd[12] = 1) + (later[0] = 1);
    )" + mistake +
           R"(
    shmem_finalize();
}
END
)";
}

struct Mistake {
    const char* code;
    const char* for_asan;
    const char* for_valgrind;
};
constexpr std::array<Mistake, 7> heap_mistakes{{
    {"block[5] = 1;", "heap-buffer-overflow", "0 bytes after a block of size 40"},
    {"sink = odd[13];", "heap-buffer-overflow", "Invalid read of size 1"},
    {"sink = block[-1];", "heap-buffer-overflow", "Invalid read of size 8"},
    {"sink = freed[1];", "heap-use-after-free", "inside a block of size 40 free'd"},
    {"shmem_long_atomic_inc(freed, other);", "heap-use-after-free", nullptr},
    {"((long*)shmem_ptr(block, other))[5] = 1;", "heap-buffer-overflow", "Invalid write of size 8"},
    {"shmem_long_put(block, local, 6, other);", "heap-buffer-overflow", "Unaddressable byte"},
}};

constexpr std::array transports{"FARSIDE_TRANSPORT=auto", "FARSIDE_TRANSPORT=tcp",
                                "FARSIDE_TRANSPORT=ofi FI_PROVIDER=tcp,net"};

// Blocks that move, and transfers that are large or have uninitialised padding.
const std::string correct_program = program_with(R"(
    struct { char first; long second; } padded;
    padded.first = 1, padded.second = 2;
    shmem_putmem(later + 1, &padded, sizeof padded, other);
    block = shmem_realloc(shmem_realloc(block, 1 << 20), 1 << 19);
    long* large = shmem_calloc(1 << 20, 1);
    shmem_getmem(large, block, 1 << 19, other);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, large, large, 1 << 16);
    if (large[4] != 0) return 1;
    // A child that exited would be charged with what its parent's other threads held.
    if (fork() == 0) execl(block[4] ? "/bin/false" : "/bin/true", "child", (char*)0);
    if (wait(&status) < 0 || status != 0) return 1;
    shmem_free(block);
    shmem_finalize();
    shmem_init();
    *(long*)shmem_malloc(8) = 1;)");

TEST(MemoryCheckers, AddressSanitizerSeesTheHeap) {
    for (const Mistake& mistake : heap_mistakes) {
        const Outcome outcome = shell(program_with(mistake.code) +
                                      "oshcc -g -O1 -fsanitize=address p.c && oshrun -n 2 ./a.out");
        EXPECT_EQ(outcome.status, 1) << mistake.code;
        EXPECT_THAT(outcome.err, HasSubstr(std::string("AddressSanitizer: ") + mistake.for_asan))
            << mistake.code;
        EXPECT_THAT(outcome.err, HasSubstr("p.c:12")) << mistake.code;
    }
    for (const std::string transport : transports) {
        EXPECT_EQ(
            shell(fmt::format(
                "{}oshcc -O1 -fsanitize=address p.c && FARSIDE_RAILS=lo {} oshrun -n 2 ./a.out",
                correct_program, transport)),
            (Outcome{0, "", ""}))
            << transport;
    }
}

TEST(MemoryCheckers, AddressSanitizerCanBeKeptFromTheHeap) {
    EXPECT_EQ(shell(program_with("if (later != freed) return 1;") +
                    "oshcc -fsanitize=address p.c && " + with_plain_heap + "oshrun -n 2 ./a.out"),
              (Outcome{0, "", ""}));
}

TEST(MemoryCheckers, ValgrindSeesTheHeap) {
    if (sanitized) GTEST_SKIP() << "Valgrind cannot run a sanitized library";
    const std::string run = " oshrun -n 2 valgrind -q --error-exitcode=9 ";
    // It goes on after an error, so one run has them all. The library ends the job at the last.
    std::string all;
    for (const Mistake& mistake : heap_mistakes)
        all += mistake.for_valgrind == nullptr ? "" : mistake.code;
    const Outcome mistaken = shell(program_with(all) + "oshcc -g p.c &&" + run + "./a.out");
    EXPECT_NE(mistaken.status, 0);
    EXPECT_THAT(mistaken.err, HasSubstr("p.c:12"));
    for (const Mistake& mistake : heap_mistakes) {
        if (mistake.for_valgrind == nullptr) continue;
        EXPECT_THAT(mistaken.err, HasSubstr(mistake.for_valgrind)) << mistake.code;
    }
    const std::string on_loopback = "oshcc -g p.c && FARSIDE_RAILS=lo ";
    EXPECT_THAT(shell(program_with("shmem_getmem(__builtin_malloc(8), block, 9, other);") +
                      on_loopback + transports[1] + run + "./a.out")
                    .err,
                HasSubstr("0 bytes after a block of size 8"));
    for (const std::string transport : transports) {
        // That provider has leaks of its own.
        const char* const leaks = transport.ends_with("net") ? "" : "--leak-check=full";
        const Outcome outcome = shell(
            fmt::format("{}{}{}{}{} ./a.out", correct_program, on_loopback, transport, run, leaks));
        EXPECT_EQ(outcome, (Outcome{0, "", ""})) << transport;
    }
}

}  // namespace
