#include <pthread.h>
#include <sched.h>

#include "harness.h"

/* Outside the library, as a rank that computes is. */
static void spin_until(const int* flag, int value) {
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != value) sched_yield();
}

TEST(sync_read_modify_write_is_atomic) {
    enum { ROUNDS = 200 };
    const Shared block = allocate(32);
    long* words = block.on[0];
    long seen[4] = {0};
    for (int round = 1; round <= ROUNDS; ++round) {
        int narrow[2] = {0, round};
        long wide[2] = {0, (long)round << 32};
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &narrow[0], &words[0], 1, 0);
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &wide[0], &words[1], -1, 0);
        ARMCI_Rmw(ARMCI_SWAP, &narrow[1], &words[2], 0, 0);
        ARMCI_Rmw(ARMCI_SWAP_LONG, &wide[1], &words[3], 0, 0);
        seen[0] += narrow[0];
        seen[1] -= wide[0];
        seen[2] += narrow[1];
        seen[3] += wide[1] >> 32;
    }
    armci_msg_lgop(seen, 4, "+");
    const long tickets = (long)ROUNDS * ranks;
    EXPECT(seen[0] == tickets * (tickets - 1) / 2 && seen[1] == seen[0]);
    /* Every value that went in has come out, but the last. */
    EXPECT(seen[2] == (tickets * (ROUNDS + 1) / 2) - ROUNDS && seen[3] == seen[2]);
    release(&block);
}

TEST(sync_needs_no_help_from_a_busy_target) {
    const Shared block = allocate(16);
    double* sum = block.on[0];
    int* count = (int*)(sum + 1);
    if (me == 0) {
        spin_until(count, ranks - 1);
        EXPECT(*sum == ranks - 1);
    } else {
        double one = 1;
        int old = 0;
        ARMCI_Acc(ARMCI_ACC_DBL, &one, &one, sum, sizeof one, 0);
        ARMCI_Fence(0);
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &old, count, 1, 0);
    }
    release(&block);
}

TEST(sync_flags_follow_their_data) {
    enum { COUNT = 60000 };
    const Shared data = allocate(COUNT * 8UL);
    const Shared flag = allocate(sizeof(int));
    long* values = stamps(COUNT + 12);
    for (int round = 1; round <= 12; ++round) {
        const int words = round % 2 == 0 ? COUNT : 2;
        int stride = words * 4;
        int count[] = {stride, 2};
        long* from = values + round;
        if (round % 3 == 0) {
            ARMCI_Put_flag(from, data.on[next], words * 8, flag.on[next], round, next);
        } else {
            (round % 3 == 1 ? ARMCI_PutS_flag : ARMCI_PutS_flag_dir)(
                from, &stride, data.on[next], &stride, count, 1, flag.on[next], round, next);
        }
        spin_until(flag.on[me], round);
        for (int i = words - 1; i >= 0; --i)
            EXPECT(((long*)data.on[me])[i] == stamp(previous, i + round));
        ARMCI_Barrier();
    }
    free(values);
    release(&flag);
    release(&data);
}

TEST(sync_fences_complete_puts_for_others) {
    enum { COUNT = 30000 };
    const Shared block = allocate(COUNT * 8UL);
    long* values = stamps(COUNT + 3);
    ARMCI_Group world;
    ARMCI_Group_get_world(&world);
    for (int round = 0; round < 3; ++round) {
        ARMCI_NbPut(values + round, block.on[next], COUNT * 8, next, NULL);
        if (round == 0) ARMCI_Fence(next);
        if (round == 1) ARMCI_AllFence();
        if (round == 2) ARMCI_GroupFence(&world);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = COUNT - 1; i >= 0; --i)
            EXPECT(((long*)block.on[me])[i] == stamp(previous, i + round));
        ARMCI_Barrier();
    }
    free(values);
    release(&block);
}

TEST(sync_notifications_are_counted_and_are_no_messages) {
    int first = 0;
    int second = 0;
    int letter = me;
    const int sent = armci_notify(next);
    armci_msg_snd(0, &letter, sizeof letter, next);
    EXPECT(armci_notify(next) == sent + 1);
    armci_msg_rcv(MPI_ANY_TAG, &letter, sizeof letter, NULL, previous);
    armci_notify_wait(previous, &first);
    armci_notify_wait(previous, &second);
    EXPECT(letter == previous && second == first + 1);
}

enum { TURNS = 20, THREADS = 3 };

/* The last rank's first mutex guards one counter, and its second, taken within that, another. */
static void* count_under_mutexes(void* counters) {
    const int home = ranks - 1;
    long* words = counters;
    long one = 1;
    long old = 0;
    for (int turn = 0; turn < TURNS; ++turn) {
        for (int mutex = 0; mutex < 2; ++mutex) {
            ARMCI_Lock(mutex, home);
            ARMCI_PutValueLong(ARMCI_GetValueLong(&words[mutex], 0) + 1, &words[mutex], 0);
        }
        ARMCI_Unlock(0, home);
        ARMCI_Unlock(1, home);
        ARMCI_Acc(ARMCI_ACC_LNG, &one, &one, &words[2], sizeof one, 0);
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, &words[2], 1, 0);
    }
    return NULL;
}

TEST(sync_mutexes_exclude_ranks_and_threads) {
    const Shared block = allocate(3 * sizeof(long));
    EXPECT(ARMCI_Create_mutexes(me) == 0 && ARMCI_Destroy_mutexes() == 0);
    EXPECT(ARMCI_Create_mutexes(me == ranks - 1 ? 2 : 0) == 0);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; ++i)
        EXPECT(pthread_create(&threads[i], NULL, count_under_mutexes, block.on[0]) == 0);
    for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
    EXPECT(ARMCI_Destroy_mutexes() == 0);
    ARMCI_Barrier();
    const long* words = block.on[me];
    const long turns = (long)TURNS * THREADS * ranks;
    EXPECT(me != 0 || (words[0] == turns && words[1] == turns && words[2] == 2 * turns));
    release(&block);
}

enum { ADDITIONS = 500 };

static void* add_to_each(void* blocks) {
    long old = 0;
    for (int i = 0; i < ADDITIONS * THREADS; ++i)
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, ((Shared*)blocks)[i % THREADS].on[0], 1, 0);
    return NULL;
}

TEST(sync_threads_look_up_different_allocations_at_once) {
    Shared blocks[THREADS];
    for (int i = 0; i < THREADS; ++i) blocks[i] = allocate(sizeof(long) << i);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; ++i)
        EXPECT(pthread_create(&threads[i], NULL, add_to_each, blocks) == 0);
    for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
    ARMCI_Barrier();
    for (int i = 0; i < THREADS; ++i) {
        EXPECT(me != 0 || *(long*)blocks[i].on[0] == (long)ADDITIONS * THREADS * ranks);
        release(&blocks[i]);
    }
}

TEST(sync_lets_the_programs_own_mpi_messages_move) {
    int value = 0;
    if (me == 0 && ranks > 1) {
        MPI_Request request;
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        armci_notify(1);
        ARMCI_Barrier();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(value == 1);
        return;
    }
    if (me == 1) {
        armci_notify_wait(0, NULL);
        MPI_Ssend(&me, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    ARMCI_Barrier();
}
