/* Prints the megabits per second of one 128 MiB put from PE 0 to PE 1: the median of three. */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

enum { BYTES = 128 << 20, SAMPLES = 3 };

int main(void) {
    shmem_init();
    char* const block = shmem_malloc(BYTES);
    double times[SAMPLES];
    int wrong = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        memset(block, shmem_my_pe() == 0 ? sample + 1 : 0, BYTES);
        shmem_barrier_all();
        const double start = now();
        if (shmem_my_pe() == 0) shmem_putmem(block, block, BYTES, 1);
        shmem_quiet();
        times[sample] = now() - start;
        shmem_barrier_all();
        wrong |= block[0] != sample + 1 || memcmp(block, block + 1, BYTES - 1) != 0;
    }
    if (shmem_my_pe() == 0) printf("%.0f\n", 8e3 * (double)BYTES / median(times, SAMPLES));
    shmem_finalize();
    return wrong;
}
