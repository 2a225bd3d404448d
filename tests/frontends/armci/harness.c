/* usage: armci-tests [PREFIX] */

#include "harness.h"

#include "hosts.h"

int me, ranks, next, previous;

static struct {
    const char* name;
    void (*run)(void);
} tests[64];
static int test_count;
static const char* running = "start-up";

void add_test(const char* name, void (*run)(void)) {
    if (test_count == sizeof tests / sizeof tests[0]) abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void fail_test(const char* file, int line, const char* condition) {
    printf("rank %d: %s: %s:%d: expected %s\n", me, running, file, line, condition);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

Shared allocate(size_t bytes) {
    Shared shared;
    EXPECT(ARMCI_Malloc(shared.on, (armci_size_t)bytes) == 0);
    memset(shared.on[me], 0, bytes);
    ARMCI_Barrier();
    return shared;
}

void release(const Shared* shared) { EXPECT(ARMCI_Free(shared->on[me]) == 0); }

long* stamps(int count) {
    long* values = malloc((size_t)count * sizeof *values);
    EXPECT(values != NULL);
    for (int i = 0; i < count; ++i) values[i] = stamp(me, i);
    return values;
}

int create_reversed_half(ARMCI_Group* group) {
    int members[MOST_RANKS];
    int size = 0;
    for (int rank = ranks - 1; rank >= 0; rank -= 2) members[size++] = rank;
    ARMCI_Group_create(size, members, group);
    return size;
}

int main(int argc, char** argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    me = armci_msg_me();
    ranks = armci_msg_nproc();
    EXPECT(ranks <= MOST_RANKS);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    EXPECT(move_to_host(me));
    EXPECT(ARMCI_Init() == 0);

    const char* prefix = argc > 1 ? argv[1] : "";
    int ran = 0;
    for (int i = 0; i < test_count; ++i) {
        if (strncmp(tests[i].name, prefix, strlen(prefix)) != 0) continue;
        running = tests[i].name;
        ARMCI_Barrier();
        tests[i].run();
        ++ran;
    }
    running = "the end";
    EXPECT(ran > 0);
    ARMCI_Finalize();
    if (me == 0) printf("%d tests passed\n", ran);
    MPI_Finalize();
    return 0;
}
