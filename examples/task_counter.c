// Ranks take tasks from one shared counter, as NWChem's do. Here a task adds up one row of Pascal's
// triangle. Rank 0 works like the others, and nobody waits for it.
//
//     mpicc task_counter.c $(pkg-config --cflags --libs farside-armci) && mpirun -n 4 ./a.out

#include <armci.h>
#include <message.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASKS = 40 };

static long sum_of_row(long row) {
    long sum = 0;
    for (long k = 0, entry = 1; k <= row; entry = entry * (row - k) / (k + 1), k++) sum += entry;
    return sum;
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    ARMCI_Init();
    const int me = armci_msg_me();
    void** const counters = (void**)calloc((size_t)armci_msg_nproc(), sizeof *counters);
    if (ARMCI_Malloc(counters, me == 0 ? sizeof(long) : 0) != 0) ARMCI_Error("no memory", 1);
    if (me == 0) *(long*)counters[0] = 0;
    ARMCI_Barrier();

    long total = 0;
    for (long task = 0;; total += sum_of_row(task)) {
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &task, counters[0], 1, 0);
        if (task >= TASKS) break;
    }
    armci_msg_lgop(&total, 1, "+");

    const int correct = total == (1L << TASKS) - 1;
    if (me == 0)
        printf("task_counter: the total is %ld, %s\n", total, correct ? "correct" : "WRONG");
    ARMCI_Free(counters[me]);
    free((void*)counters);
    ARMCI_Finalize();
    MPI_Finalize();
    return !correct;
}
