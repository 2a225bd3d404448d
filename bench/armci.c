/* Times the ARMCI calls that Global Arrays leans on, from the first rank to the last, and checks
 * what they moved. Prints "ROW NANOSECONDS" for each. usage: armci CALLS */

#include <armci.h>
#include <message.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

enum { SIDE = 64, WIDTH = 128, CELLS = WIDTH * WIDTH };

static double source[CELLS];
static double result[CELLS];

/* A tenth as many calls come first, untimed. */
static int with_warm_up(int calls) { return calls + (calls / 10); }
#define TIME(row, calls, ...)                                    \
    {                                                            \
        double began = 0;                                        \
        for (int left = with_warm_up(calls); left > 0; --left) { \
            if (left == (calls)) began = now();                  \
            __VA_ARGS__;                                         \
        }                                                        \
        printf("%s %.1f\n", row, (now() - began) / (calls));     \
    }

static void expect(int holds) {
    if (!holds) ARMCI_Error("a wrong result", 1);
}

static void time_words(long* word, int target, int calls) {
    long value = 7;
    TIME("put_fence", calls, ARMCI_Put(&value, word, 8, target); ARMCI_Fence(target))
    value = 0;
    TIME("get", calls, ARMCI_Get(word, &value, 8, target))
    expect(value == 7);
    TIME("fetch_add", calls, ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &value, word, 1, target))
    expect(value == 6 + with_warm_up(calls));
}

static void time_patches(double* matrix, int target, int calls) {
    int stride = WIDTH * sizeof(double);
    int count[] = {SIDE * sizeof(double), SIDE};
    double one = 1;
    for (int i = 0; i < CELLS; ++i) source[i] = i + 1;
    TIME("put_patch", calls, ARMCI_PutS(source, &stride, matrix, &stride, count, 1, target);
         ARMCI_Fence(target))
    TIME("accumulate_patch", calls,
         ARMCI_AccS(ARMCI_ACC_DBL, &one, source, &stride, matrix, &stride, count, 1, target);
         ARMCI_Fence(target))
    TIME("get_patch", calls, ARMCI_GetS(matrix, &stride, result, &stride, count, 1, target))
    for (int i = 0; i < CELLS; ++i) {
        const int inside = i / WIDTH < SIDE && i % WIDTH < SIDE;
        expect(result[i] == (inside ? source[i] * (1 + with_warm_up(calls)) : 0));
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    ARMCI_Init();
    const int me = armci_msg_me();
    void* blocks[2];
    if (argc != 2 || armci_msg_nproc() != 2) ARMCI_Error("usage: mpirun -n 2 armci CALLS", 2);
    const int calls = (int)strtol(argv[1], NULL, 10);
    expect(ARMCI_Malloc(blocks, sizeof source) == 0);
    ARMCI_Barrier();
    if (me == 0) {
        time_words(blocks[1], 1, calls);
        time_patches(blocks[1], 1, (calls / 10) + 1);
    }
    ARMCI_Barrier();
    compute_for(me == 0 ? 1e8 : 1e9);
    long old = 0;
    if (me == 0) TIME("busy_target", 1, ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, blocks[1], 1, 1))
    ARMCI_Barrier();
    ARMCI_Free(blocks[me]);
    ARMCI_Finalize();
    MPI_Finalize();
    return 0;
}
