/* Jobs that matter only over a network. usage: network-scenarios NAME */
#include <netinet/in.h>
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MiB = 1 << 20 };

static long word;

static int all_are(const char* bytes, size_t count, char value) {
    return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* Puts `count` bytes to the next PE, and checks those that come from the one before. */
static int pass_on(char* block, size_t count) {
    const int me = shmem_my_pe();
    const int pes = shmem_n_pes();
    char* const source = malloc(count);
    if (source == NULL) return 0;
    memset(source, me + 1, count);
    shmem_barrier_all();
    shmem_putmem(block, source, count, (me + 1) % pes);
    free(source);
    shmem_barrier_all();
    return all_are(block, count, (char)(((me + pes - 1) % pes) + 1));
}

static int bulk(void) {
    char* const block = shmem_malloc(32L * MiB);
    /* The first may be over before the second lane is open. */
    if (!pass_on(block, MiB)) return 1;
    return !pass_on(block, 32L * MiB);
}

/* The blocks lie in different places. Together they exceed what the strict provider pins, so each
 * must be let go when it is freed or shrunk. */
static int churn(void) {
    if (shmem_malloc(1) == NULL) return 1;
    for (size_t alignment = 64L * MiB; alignment <= 256L * MiB; alignment *= 2) {
        char* const block = shmem_align(alignment, 40L * MiB);
        if (!pass_on(block + (32L * MiB), MiB)) return 1;
        shmem_free(alignment == 64L * MiB ? shmem_realloc(block, MiB) : block);
    }
    return 0;
}

/* Zeroing must not replace pages that are still registered. */
static int reuse(void) {
    char* const block = shmem_malloc(MiB);
    if (!pass_on(block, MiB)) return 1;
    shmem_free(block);
    char* const zeroed = shmem_calloc(1, MiB);
    return zeroed != block || !all_are(zeroed + MiB - 8, 8, 0) || !pass_on(zeroed, MiB);
}

static int beyond_the_pin_limit(void) {
    char* const block = shmem_malloc(200L * MiB);
    return !pass_on(block + (100L * MiB), MiB);
}

/* The target makes no call until it has been written to. */
static int busy_target(void) {
    if (shmem_my_pe() == 0) return shmem_long_atomic_fetch_inc(&word, 1) != 0;
    while (shmem_my_pe() == 1 && __atomic_load_n(&word, __ATOMIC_ACQUIRE) == 0) {
    }
    return 0;
}

/* Neither PE calls the library while it waits, and nothing pushes the last additions out. */
static int unflushed_batches(void) {
    const int other = 1 - shmem_my_pe();
    for (long round = 1; round <= 4; round++) {
        if (round == 3)
            shmem_ctx_session_start(SHMEM_CTX_DEFAULT, SHMEM_CTX_SESSION_BATCH, NULL, 0);
        for (int i = 0; i < 10; i++) shmem_long_atomic_inc(&word, other);
        while (__atomic_load_n(&word, __ATOMIC_ACQUIRE) < 10 * round) usleep(100);
        usleep(30000); /* so that the progress thread is fast asleep */
    }
    return 0;
}

/* Everyone sends PE 0 far more than may be held for it, at first while it is stopped. */
static int flood(void) {
    static char sink[4096];
    const char data[sizeof sink] = {1};
    word = getpid();
    shmem_barrier_all();
    const pid_t victim = (pid_t)shmem_long_g(&word, 0);
    shmem_barrier_all();
    if (shmem_my_pe() == 1 && fork() == 0) {
        kill(victim, SIGSTOP);
        usleep(500000);
        _exit(kill(victim, SIGCONT));
    }
    for (size_t sent = 0; shmem_my_pe() != 0 && sent < 200L * MiB; sent += sizeof sink)
        shmem_putmem(sink, data, sizeof sink, 0);
    shmem_barrier_all();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss / 1024);
    return shmem_my_pe() == 0 && sink[0] != 1;
}

/* Counts the PEs at the far ends of this one's TCP connections. A pair may have several. */
static int count_connected_pes(void) {
    enum { most = 64, most_pes = 16 };
    static int mine[most];
    static int all[most_pes][most];
    int wanted[most] = {0};
    for (int fd = 0, found = 0; fd < 1000 && found < most; fd++) {
        struct sockaddr_in near = {0};
        struct sockaddr_in far = {0};
        socklen_t size = sizeof far;
        if (getpeername(fd, (struct sockaddr*)&far, &size) != 0 || far.sin_family != AF_INET ||
            getsockname(fd, (struct sockaddr*)&near, &size) != 0)
            continue;
        mine[found] = (int)((unsigned)near.sin_port << 16 | far.sin_port);
        wanted[found++] = (int)((unsigned)far.sin_port << 16 | near.sin_port);
    }
    shmem_int_fcollect(SHMEM_TEAM_WORLD, all[0], mine, most);
    int pes = 0;
    for (int pe = 0; pe < shmem_n_pes(); pe++) {
        int shared = 0;
        for (int i = 0; i < most * most; i++)
            shared |= wanted[i / most] != 0 && wanted[i / most] == all[pe][i % most];
        pes += shared;
    }
    return pes;
}

/* Prints how many PEs this one has a TCP connection with, after collectives of every size. */
static int connections(void) {
    enum { most = 10000 };
    long* const source = shmem_calloc(most, sizeof(long));
    long* const dest = shmem_calloc(most, (size_t)shmem_n_pes() * sizeof(long));
    for (size_t count = 1; count <= most; count *= 100) {
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count);
        shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, count, 0);
        shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, count);
    }
    shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, 1);
    printf("%d\n", count_connected_pes());
    shmem_barrier_all();
    return 0;
}

/* The others have returned from main by the time that their memory is read. */
static int late_reader(void) {
    word = shmem_my_pe();
    shmem_barrier_all();
    if (shmem_my_pe() != 0) exit(0);
    usleep(300000);
    printf("%ld\n", shmem_long_g(&word, shmem_n_pes() - 1));
    exit(0);
}

static int sharing(void) {
    int mapped = 0;
    for (int pe = 0; pe < shmem_n_pes(); pe++) mapped += shmem_ptr(&word, pe) != NULL;
    printf("PE %d maps %d, team of %d\n", shmem_my_pe(), mapped,
           shmem_team_n_pes(SHMEM_TEAM_SHARED));
    return 0;
}

/* PE 1 goes straight on from its barrier to finalize, while PE 0 has long been asking after it. */
static int latecomer(void) {
    if (shmem_my_pe() == 1) usleep(400000);
    shmem_barrier_all();
    return 0;
}

static int unflushed_files(void) {
    char name[] = {(char)('0' + shmem_my_pe()), '\0'};
    FILE* const file = fopen(name, "w"); /* NOLINT(*.Stream): left for the exit to flush */
    if (file == NULL || fputs("result\n", file) < 0) abort();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) shmem_global_exit(0); /* NOLINT(*.Stream) */
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    return fclose(file) + 1;
}

static void write_slowly(void) {
    usleep(1500000);
    puts("checkpoint");
}

static int slow_exit(void) {
    if (shmem_my_pe() == 0 && atexit(write_slowly) == 0) shmem_global_exit(0);
    shmem_barrier_all();
    return 1;
}

static void sum_a_megabyte(void) {
    static char numbers[MiB];
    numbers[MiB - 1] = 1;
    shmem_char_sum_reduce(SHMEM_TEAM_WORLD, numbers, numbers, MiB);
    printf("%d\n", numbers[MiB - 1]);
}

/* By then the thread's own variables have been destroyed. */
static int sums_at_exit(void) {
    sum_a_megabyte();
    atexit(sum_a_megabyte);
    exit(0);
}

/* More than a trace keeps in memory. */
static int many_calls(void) {
    for (long i = 0; i < 20000; i++) {
        shmem_long_p(&word, i, 0);
        if (i % 4 == 0) shmem_fence();
    }
    return 0;
}

/* The last PE stops with a transfer on its way. */
static int stopped_target(void) {
    char* const block = shmem_malloc(MiB);
    const int last = shmem_n_pes() - 1;
    word = getpid();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        shmem_putmem(block, block, MiB, last);
        kill((pid_t)shmem_long_g(&word, last), SIGSTOP);
        for (int i = 0; i < 1000; i++) shmem_putmem(block, block, MiB, last);
    }
    shmem_barrier_all();
    return 0;
}

static long awaited;

/* All but PE 0 wait for a value that it never writes. */
static int forsaken(void) {
    if (shmem_my_pe() != 0) shmem_long_wait_until(&awaited, SHMEM_CMP_EQ, 1);
    return 0;
}

/* PE 0 has long finalized when PE 2 writes what PE 1 waits for. */
static int slow_writer(void) {
    if (shmem_my_pe() == 1) shmem_long_wait_until(&awaited, SHMEM_CMP_EQ, 1);
    if (shmem_my_pe() != 2) return 0;
    sleep(3);
    shmem_long_p(&awaited, 1, 1);
    return 0;
}

static int all_to_all(void) {
    const size_t each = 2 << 20;
    const size_t pes = (size_t)shmem_n_pes();
    char* const from = shmem_malloc(each * pes);
    char* const to = shmem_calloc(pes, each);
    memset(from, 1 + shmem_my_pe(), each * pes);
    shmem_barrier_all();
    shmem_alltoallmem(SHMEM_TEAM_WORLD, to, from, each);
    for (size_t at = 0; at < each * pes; at++) {
        if ((size_t)to[at] != 1 + (at / each)) return 1;
    }
    return 0;
}

static int child(void) { return system("scenarios hello") != 0; }

static int again(void) {
    shmem_finalize();
    shmem_init();
    return bulk();
}

int main(int argc, char** argv) {
#define SCENARIO(function) {#function, function}
    static const struct {
        const char* name;
        int (*run)(void);
    } scenarios[] = {
        SCENARIO(bulk),        SCENARIO(churn),           SCENARIO(beyond_the_pin_limit),
        SCENARIO(busy_target), SCENARIO(late_reader),     SCENARIO(sharing),
        SCENARIO(again),       SCENARIO(reuse),           SCENARIO(child),
        SCENARIO(latecomer),   SCENARIO(unflushed_files), SCENARIO(unflushed_batches),
        SCENARIO(flood),       SCENARIO(connections),     SCENARIO(sums_at_exit),
        SCENARIO(many_calls),  SCENARIO(slow_exit),       SCENARIO(stopped_target),
        SCENARIO(forsaken),    SCENARIO(slow_writer),     SCENARIO(all_to_all)};
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0) continue;
        shmem_init();
        const int status = scenarios[i].run();
        shmem_finalize();
        return status;
    }
    fputs("no such scenario\n", stderr);
    return 2;
}
