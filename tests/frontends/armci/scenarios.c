/* Whole jobs that start, end or go wrong in some way. usage: armci-scenarios NAME */

#include <armci.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int me;
static int last;
static void* blocks[8];
static long local[64];

static void start(void) {
    ARMCI_Init();
    me = armci_msg_me();
    last = armci_msg_nproc() - 1;
    ARMCI_Malloc(blocks, 64);
}

/* Rank 0 prints how many have counted themselves, and the state of the library afterwards. */
static void count_and_finalize(const char* stage) {
    start();
    if (me == 0) *(long*)blocks[0] = 0;
    ARMCI_Barrier();
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, local, blocks[0], 1, 0);
    ARMCI_Barrier();
    const long count = ARMCI_GetValueLong(blocks[0], 0);
    ARMCI_Finalize();
    const int still = ARMCI_Initialized();
    ARMCI_Finalize();
    ARMCI_Finalize();
    if (me == 0) printf("%s: %ld %d %d\n", stage, count, still, ARMCI_Initialized());
}

static void start_in_every_way(int* argc, char*** argv) {
    ARMCI_Init_args(argc, argv);
    count_and_finalize("args");
    ARMCI_Init_thread(MPI_THREAD_SINGLE);
    count_and_finalize("thread");
    /* The others, in reverse, while rank 1 is alone. */
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, me == 1, -me, &part);
    if (ARMCI_Init_mpi_comm(part) == 1) count_and_finalize("part");
    ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, part);
    count_and_finalize("part");
    MPI_Comm_free(&part);
}

/* Rank 0 makes the mistake, while the others wait. */
static void make_mistake(const char* name) {
    char* theirs = blocks[last];
    ARMCI_Group group;
    int eight = 8;
#define MISTAKE(called, ...) \
    if (strcmp(name, called) == 0) __VA_ARGS__
    MISTAKE("rank", ARMCI_Put(local, theirs, 8, last + 1));
    MISTAKE("fence", ARMCI_Fence(-1));
    MISTAKE("address", ARMCI_Get(local, local, 8, last));
    MISTAKE("end", ARMCI_Put(local, theirs + 60, 8, last));
    MISTAKE("bytes", ARMCI_Get(theirs, local, -8, last));
    MISTAKE("null", ARMCI_Get(theirs, NULL, 8, last));
    MISTAKE("levels", ARMCI_PutS(local, &eight, theirs, &eight, (int[]){8, 2}, 9, last));
    MISTAKE("count", ARMCI_PutS(local, &eight, theirs, &eight, (int[]){8, -2}, 1, last));
    MISTAKE("stride", ARMCI_PutS(local, &eight, theirs, (int[]){1}, (int[]){8, 2}, 1, last));
    MISTAKE("backwards",
            ARMCI_NbGetS(theirs, (int[]){-8}, local, &eight, (int[]){8, 2}, 1, last, NULL));
    MISTAKE("reach", ARMCI_GetS(theirs, (int[]){64}, local, &eight, (int[]){8, 2}, 1, last));
    MISTAKE("vector", ARMCI_PutV(&(armci_giov_t){.src_ptr_array = blocks,
                                                 .dst_ptr_array = (void*[]){NULL},
                                                 .bytes = 8,
                                                 .ptr_array_len = 1},
                                 1, last));
    MISTAKE("type", ARMCI_Acc(99, local, local, theirs, 8, last));
    MISTAKE("elements", ARMCI_Acc(ARMCI_ACC_DCP, local, local, theirs, 24, last));
    MISTAKE("misaligned", ARMCI_Rmw(ARMCI_SWAP_LONG, local, theirs + 4, 0, last));
    MISTAKE("free", ARMCI_Free(theirs));
    MISTAKE("operator", armci_msg_lgop(local, 1, "%n\n"));
    MISTAKE("bits", armci_msg_gop_scope(SCOPE_ALL, local, 1, "or", ARMCI_DOUBLE));
    MISTAKE("mutex", ARMCI_Lock(1, last));
    MISTAKE("relock", (ARMCI_Lock(0, last), ARMCI_Lock(0, last)));
    MISTAKE("unlock", ARMCI_Unlock(0, last));
    MISTAKE("twice", ARMCI_Group_create(2, (int[]){0, 0}, &group));
    MISTAKE("stale", (ARMCI_Group_create(1, &me, &group), ARMCI_Group_free(&group),
                      armci_msg_group_barrier(&group)));
    MISTAKE("outsider", (ARMCI_Group_create(1, &last, &group), armci_msg_group_barrier(&group)));
    MISTAKE("room", (armci_msg_snd(4, local, 16, 0), armci_msg_rcv(4, local, 8, NULL, 0)));
    MISTAKE("silence", armci_msg_rcv(4, local, 8, NULL, 0));
    MISTAKE("nested", ARMCI_Init_mpi_comm(MPI_COMM_SELF));
    MISTAKE("group", (ARMCI_Group_create(1, &me, &group), ARMCI_Free_group(blocks[me], &group)));
    MISTAKE("error", (ARMCI_Cleanup(), ARMCI_Error("100% wrong {}", 7)));
    MISTAKE("abort", armci_msg_abort(256));
    MISTAKE("crash", raise(SIGKILL));
    MISTAKE("stop", raise(SIGSTOP));
    MISTAKE("desert", (ARMCI_Finalize(), pause()));
}

static void lock_in_opposite_orders(void) {
    ARMCI_Create_mutexes(1);
    ARMCI_Lock(0, me);
    ARMCI_Barrier();
    ARMCI_Lock(0, last - me);
}

static void fork_a_child(void) {
    *(long*)blocks[me] = 1;
    const pid_t child = fork();
    if (child == 0) {
        *(long*)blocks[me] = 2;
        ARMCI_Finalize();
        _exit(0);
    }
    waitpid(child, NULL, 0);
    ARMCI_Barrier();
    if (me == 0) printf("%ld\n", ARMCI_GetValueLong(blocks[last], last));
}

/* As a profiler would. */
static int barriers;
void ARMCI_Barrier(void) {
    ++barriers;
    PARMCI_Barrier();
}

int main(int argc, char** argv) {
    const char* name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "early") == 0) ARMCI_AllFence();
    if (strcmp(name, "again") == 0) {
        start_in_every_way(&argc, &argv);
        armci_msg_finalize();
        return barriers != 8;
    }
    armci_msg_init(&argc, &argv);
    start();
    if (strcmp(name, "fork") == 0) {
        fork_a_child();
    } else if (strcmp(name, "deadlock") == 0) {
        lock_in_opposite_orders();
    } else if (strcmp(name, "unheard") == 0) {
        if (me == 0) armci_msg_rcvany(4, local, 8, NULL);
        if (me != 0) ARMCI_Finalize();
    } else if (strcmp(name, "order") == 0) {
        void* later[8];
        ARMCI_Malloc(later, 64);
        ARMCI_Free(me == 0 ? blocks[me] : later[me]);
    } else if (strcmp(name, "freed") == 0) {
        ARMCI_Free(blocks[me]);
        if (me == 0) ARMCI_Get(blocks[last], local, 8, last);
    } else {
        ARMCI_Create_mutexes(1);
        if (me == 0) make_mistake(name);
    }
    ARMCI_Barrier();
    /* With no ARMCI_Finalize. */
    armci_msg_finalize();
    return 0;
}
