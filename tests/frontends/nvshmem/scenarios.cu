// Whole programs: ways to start, to end and to go wrong. `endings` runs them.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "harness.hpp"

void pass_a_token() {
    int* const word = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
    EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
    run(1, 1, [=] __device__ {
        nvshmem_int_atomic_add(word, me() + 1, next());
        nvshmem_int_wait_until(word, NVSHMEM_CMP_EQ, previous() + 1);
    });
    nvshmem_free(word);
}

SCENARIO(stages) {
    EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    nvshmem_init();
    EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
    choose_gpu();
    pass_a_token();
    nvshmem_init();
    nvshmem_finalize();
    pass_a_token();
    nvshmem_finalize();
    EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    int provided = 0;
    nvshmem_init_thread(NVSHMEM_THREAD_SINGLE, &provided);
    EXPECT(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED &&
           provided == NVSHMEM_THREAD_MULTIPLE);
    pass_a_token();
    // Without finalizing.
}

// PE 0 warns of unknown settings once it has met the others, and before they share memory.
void die_at_first_warning() {
    std::array<int, 2> ends{};
    EXPECT(pipe(ends.data()) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    std::signal(SIGPIPE, SIG_DFL);
    setenv("FARSIDE_UNKNOWN", "", 1);
}

// It forks its PEs, which take their ranks from the characters of RANKS. The id comes afterwards,
// since making it starts a thread, and a sanitizer's child can inherit that thread's locks.
SCENARIO(unique_id) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    std::array<int, 2> ids{};
    EXPECT(pipe(ids.data()) == 0);
    const std::string ranks = std::getenv("RANKS");
    for (const char rank : ranks) {
        if (rank == '-' || fork() != 0) continue;
        close(ids[1]);
        if (read(ids[0], &id, sizeof id) != sizeof id) _exit(1);
        if (rank == '0' && std::getenv("KILLED") != nullptr) die_at_first_warning();
        nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
        nvshmemx_set_attr_uniqueid_args(rank - '0', static_cast<int>(ranks.size()), &id,
                                        &attributes);
        nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
        EXPECT(me() == rank - '0');
        choose_gpu();
        pass_a_token();
        nvshmem_finalize();
        _exit(0);
    }
    if (std::getenv("BLANK") == nullptr) nvshmemx_get_uniqueid(&id);
    for (size_t i = 0; i < ranks.size(); ++i) EXPECT(write(ids[1], &id, sizeof id) == sizeof id);
    int failures = 0;
    for (int status = 0; wait(&status) > 0;) failures += status != 0;
    std::exit(failures != 0);
}

// Every thread of the last PE makes the mistake that MISTAKE names, while the others wait for it.
SCENARIO(in_kernel) {
    start();
    const char mistake = *std::getenv("MISTAKE");
    auto* const words = symmetric<uint64_t>(2);
    std::printf("unflushed");
    run(1, 4, [=] __device__ {
        if (me() != pes() - 1) nvshmem_signal_wait_until(words, NVSHMEM_CMP_EQ, 1);
        uint64_t local = 0;
        if (mistake == 'x') nvshmem_global_exit(42);
        if (mistake == '0') nvshmem_global_exit(0);
        if (mistake == 'p') nvshmem_uint64_p(words, 1, 7);
        if (mistake == 'a') nvshmem_uint64_atomic_inc(&local, 0);
        if (mistake == 'l') nvshmem_uint64_put(words, words, (SIZE_MAX / 8) + 2, 0);
        if (mistake == 'm')
            nvshmem_int_atomic_inc(reinterpret_cast<int*>(reinterpret_cast<char*>(words) + 2), 0);
        if (mistake == 's') nvshmemx_signal_op(words, 1, NVSHMEM_CMP_EQ, 0);
        if (mistake == 'c') nvshmem_uint64_wait_until(words, NVSHMEM_SIGNAL_SET, 0);
        if (mistake == 'i') nvshmem_uint64_iput(words, words, 0, 1, 1, 0);
        if (mistake == 't') nvshmem_barrier(9);
        if (mistake == 'r')
            nvshmemx_uint64_broadcast_block(NVSHMEM_TEAM_WORLD, words, words, 1, pes());
    });
}

SCENARIO(on_host) {
    start();
    const char mistake = *std::getenv("MISTAKE");
    int* word = symmetric<int>();
    void* argument = static_cast<void*>(&word);
    int local = 0;
    if (mistake == 'p') nvshmem_int_p(word, 1, -1);
    if (mistake == 'a') nvshmemx_int_get_on_stream(word, &local, 1, 0, nullptr);
    if (mistake == 'i') nvshmem_int_iget(word, word, 1, -2, 1, 0);
    if (mistake == 'm')
        nvshmem_int_atomic_inc(reinterpret_cast<int*>(reinterpret_cast<char*>(word) + 2), 0);
    if (mistake == 'f') nvshmem_free(word + 1);
    if (mistake == 'd') nvshmem_malloc(static_cast<size_t>(me()) + 1);
    if (mistake == 't') nvshmem_team_destroy(NVSHMEM_TEAM_WORLD);
    if (mistake == 'g')
        nvshmemx_collective_launch(reinterpret_cast<const void*>(run_body<void (*)()>), 1'000'000,
                                   32, &argument, 0, nullptr);
    if (mistake == 'x' && me() == 1) nvshmem_global_exit(3);
    nvshmem_barrier_all();
}

SCENARIO(deserter) {
    start();
    nvshmemx_sync_all_on_stream(nullptr);
    if (me() == 0) nvshmemx_barrier_all_on_stream(nullptr);
    nvshmem_finalize();
}

// PE 0 finalizes. The others wait for a word, which the last one writes if it is LATE.
SCENARIO(forgotten) {
    start();
    auto* const word = symmetric<uint64_t>();
    if (me() == pes() - 1 && std::getenv("LATE") != nullptr) {
        sleep(2);
        nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_SET, 1);
    } else if (me() != 0) {
        run_alone(1, 1, [=] __device__ { nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1); });
    }
    nvshmem_finalize();
}

// PE 0 is slow, and has left by the time that PE 1 wakes PE 2.
SCENARIO(relay) {
    start();
    auto* const word = symmetric<uint64_t>();
    if (me() != 0)
        run_alone(1, 1, [=] __device__ { nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1); });
    if (me() != 2) {
        sleep(me() == 0 ? 2 : 1);
        nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_SET, next());
    }
    nvshmem_finalize();
}

SCENARIO(all_finalize_while_waiting) {
    start();
    auto* const word = symmetric<uint64_t>();
    launch(1, 1, [=] __device__ { nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1); });
    nvshmem_finalize();
}

SCENARIO(before_init) { nvshmem_malloc(1); }

SCENARIO(after_finalize) {
    start();
    nvshmem_finalize();
    nvshmem_quiet();
}

SCENARIO(kernel_before_init) {
    run_alone(1, 4, [] __device__ { nvshmem_quiet(); });
}

SCENARIO(other_version) {
    farside_nvshmem_add_module(farside::kernel::version + 1, nullptr);
    start();
}
