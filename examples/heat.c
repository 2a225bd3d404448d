/* Heat spreads through a square plate whose edges are held at zero. Each PE owns a band of rows,
 * and at every step sends its outer rows to its neighbours, with a signal.
 *
 * The plate starts as a sine wave, which each step only shrinks by a known factor. So the program
 * can check every cell of its result. */
#include <math.h>
#include <shmem.h>
#include <stdio.h>

enum { SIDE = 256, STEPS = 500 };
typedef double Row[SIDE + 2]; /* with a cell of the edge at each end */

/* The number of steps whose rows have come from the PE above, and from the PE below. */
static uint64_t from_above, from_below;

static int first_row_of(int pe) { return 1 + (pe * SIDE / shmem_n_pes()); }
static int rows_of(int pe) { return first_row_of(pe + 1) - first_row_of(pe); }

static double angle(void) { return acos(-1) / (SIDE + 1); }
static double wave(int row, int column) { return sin(row * angle()) * sin(column * angle()); }

static void exchange_outer_rows(Row* band, uint64_t step) {
    const int me = shmem_my_pe();
    const int has_above = me > 0;
    const int has_below = me < shmem_n_pes() - 1;
    if (has_above) {
        shmem_put_signal(band[rows_of(me - 1) + 1], band[1], SIDE + 2, &from_below, step,
                         SHMEM_SIGNAL_SET, me - 1);
    }
    if (has_below) {
        shmem_put_signal(band[0], band[rows_of(me)], SIDE + 2, &from_above, step, SHMEM_SIGNAL_SET,
                         me + 1);
    }
    shmem_fence(); /* or the next step's signal could overtake this one's row */
    if (has_above) shmem_signal_wait_until(&from_above, SHMEM_CMP_GE, step);
    if (has_below) shmem_signal_wait_until(&from_below, SHMEM_CMP_GE, step);
}

static void spread(Row* to, Row* from, int rows) {
    for (int i = 1; i <= rows; i++) {
        for (int j = 1; j <= SIDE; j++) {
            to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
        }
    }
}

int main(void) {
    shmem_init();
    const int me = shmem_my_pe();
    const int pes = shmem_n_pes();
    const int rows = rows_of(me);
    const int offset = first_row_of(me) - 1;

    /* Two bands take turns, each with a row above and below for the neighbours' rows. */
    Row* bands[2];
    for (int b = 0; b < 2; b++) bands[b] = shmem_calloc((size_t)(SIDE / pes) + 3, sizeof(Row));
    if (pes > SIDE || bands[0] == NULL || bands[1] == NULL) {
        if (me == 0) fprintf(stderr, "heat: needs room on the heap, and at most %d PEs\n", SIDE);
        return 1;
    }
    for (int i = 1; i <= rows; i++) {
        for (int j = 1; j <= SIDE; j++) bands[0][i][j] = wave(offset + i, j);
    }

    for (uint64_t step = 0; step < STEPS; step++) {
        exchange_outer_rows(bands[step % 2], step + 1);
        spread(bands[(step + 1) % 2], bands[step % 2], rows);
    }

    static double error;
    const double shrunk = pow(cos(angle()), STEPS);
    for (int i = 1; i <= rows; i++) {
        for (int j = 1; j <= SIDE; j++) {
            error += fabs(bands[STEPS % 2][i][j] - (shrunk * wave(offset + i, j)));
        }
    }
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &error, &error, 1);
    const int correct = error < 1e-7;
    if (me == 0) {
        printf("heat: %d x %d cells, %d steps, %d PEs: total error %.1e, %s\n", SIDE, SIDE, STEPS,
               pes, error, correct ? "correct" : "WRONG");
    }
    shmem_finalize();
    return !correct;
}
