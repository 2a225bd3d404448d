/* Latency and bandwidth against size, for any OpenSHMEM library. For each size, PE 0 prints the
 * bytes, the microseconds of a put and its quiet, those of a get, and the MB/s of a train of puts.
 *
 * usage: oshrun -n 2 sizes
 */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

enum { LARGEST = 4 << 20, SAMPLES = 9 };
static char *source, *dest;

static size_t put_and_quiet(size_t bytes) {
    shmem_putmem_nbi(dest, source, bytes, 1);
    shmem_quiet();
    return 1;
}

static size_t get(size_t bytes) {
    shmem_getmem(dest, source, bytes, 1);
    return 1;
}

static size_t train(size_t bytes) {
    const size_t puts = LARGEST / bytes < 1024 ? LARGEST / bytes : 1024;
    for (size_t i = 0; i < puts; i++)
        shmem_putmem_nbi(dest + (i * bytes), source + (i * bytes), bytes, 1);
    shmem_quiet();
    return puts;
}

/* `round` returns how many operations it has made. */
static double microseconds_each(size_t (*round)(size_t), size_t bytes) {
    double samples[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) {
        const double start = now();
        size_t operations = 0;
        while (now() - start < 10e6) operations += round(bytes);
        samples[s] = (now() - start) / 1e3 / (double)operations;
    }
    return median(samples, SAMPLES);
}

int main(void) {
    shmem_init();
    source = shmem_malloc(LARGEST), dest = shmem_calloc(LARGEST, 1);
    for (int i = 0; i < LARGEST; i++) source[i] = (char)((i % 251) + 1);
    shmem_barrier_all();
    for (size_t bytes = 8; bytes <= LARGEST && shmem_my_pe() == 0; bytes *= 2) {
        const double put_time = microseconds_each(put_and_quiet, bytes);
        const double get_time = microseconds_each(get, bytes);
        printf("%zu %.2f %.2f %.1f\n", bytes, put_time, get_time,
               (double)bytes / microseconds_each(train, bytes));
    }
    shmem_barrier_all();
    const int wrong = memcmp(dest, source, LARGEST) != 0;
    if (wrong) fputs("sizes: the data did not arrive\n", stderr);
    shmem_finalize();
    return wrong;
}
