/* What the machine itself allows, with no library in the way: two processes on two cores, over one
 * shared mapping. The rows are those of operations.c. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

enum { TABLE = 1 << 13, BATCH = 1 << 12, BULK = 4 << 20 };
static int me;

static void need(int holds, const char* what) {
    if (!holds) perror(what), exit(1);
}

#define ROW(name, rounds, operations, body)                                                     \
    do {                                                                                        \
        double start = now();                                                                   \
        for (long r = 1; r <= (rounds); r++) {                                                  \
            body;                                                                               \
            atomic_signal_fence(memory_order_seq_cst);                                          \
        }                                                                                       \
        if (me == 0) printf(name " %.3f\n", (now() - start) / (rounds) / (double)(operations)); \
    } while (0)

static void split(void) {
    cpu_set_t allowed;
    cpu_set_t mine;
    need(!sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    me = fork() == 0;
    CPU_ZERO(&mine);
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == (size_t)me) CPU_SET(cpu, &mine);
    need(!sched_setaffinity(0, sizeof mine, &mine), "two cores");
}

static void memory(void) {
    char* map = mmap(NULL, 3L * BULK, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    need(map != MAP_FAILED, "mmap");
    _Atomic long* flag = (_Atomic long*)map;
    _Atomic long* table = (_Atomic long*)(map + 4096);
    char* from = map + BULK;
    char* to = from + BULK;
    static long picks[BATCH];
    for (int i = 0; i < BATCH; i++) picks[i] = random() % TABLE;
    split();
    ROW("pingpong", 500000, 2, {
        if (me == 0) atomic_store_explicit(&flag[16], r, memory_order_release);
        while (atomic_load_explicit(&flag[16L * me], memory_order_acquire) != r) {
        }
        if (me == 1) atomic_store_explicit(&flag[0], r, memory_order_release);
    });
    if (me == 1) return;
    ROW("fetch_add", 10000000, 1, atomic_fetch_add(flag, 1));
    ROW("scatter", 10000, BATCH,
        for (int i = 0; i < BATCH; i++)
            atomic_store_explicit(&table[picks[i]], -picks[i], memory_order_relaxed));
    ROW("histogram", 2000, BATCH,
        for (int i = 0; i < BATCH; i++) atomic_fetch_add(&table[picks[i]], 1));
    ROW("put_4m", 300, 1, memcpy(to, from, BULK));
}

int main(void) {
    memory();
    if (me == 0) wait(NULL);
    return 0;
}
