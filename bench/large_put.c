/* Prints the megabits per second of one 128 MiB put from PE 0 to PE 1: the median of three. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BYTES = 128 << 20, SAMPLES = 3 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}

static int by_value(const void* one, const void* other) {
    return (*(const double*)one > *(const double*)other) -
           (*(const double*)one < *(const double*)other);
}

int main(void) {
    shmem_init();
    char* const block = shmem_malloc(BYTES);
    double times[SAMPLES];
    int wrong = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        memset(block, shmem_my_pe() == 0 ? sample + 1 : 0, BYTES);
        shmem_barrier_all();
        const double start = seconds();
        if (shmem_my_pe() == 0) shmem_putmem(block, block, BYTES, 1);
        shmem_quiet();
        times[sample] = seconds() - start;
        shmem_barrier_all();
        wrong |= block[0] != sample + 1 || memcmp(block, block + 1, BYTES - 1) != 0;
    }
    qsort(times, SAMPLES, sizeof *times, by_value);
    if (shmem_my_pe() == 0) printf("%.0f\n", 8e-6 * (double)BYTES / times[SAMPLES / 2]);
    shmem_finalize();
    return wrong;
}
