/* What a PE costs. Each prints the processor time of its start-up in ms, and its private memory in
 * KiB after start-up and a barrier, and then after it has written to every PE.
 */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

static long private_kib(void) {
    FILE* const file = fopen("/proc/self/smaps_rollup", "r");
    if (file == NULL) return -1;
    long total = 0;
    for (char line[200]; fgets(line, sizeof line, file) != NULL;) {
        if (strncmp(line, "Private_Dirty:", 14) == 0) total += strtol(line + 14, NULL, 10);
    }
    fclose(file);
    return total;
}

int main(void) {
    static long word;
    shmem_init();
    const double started = (double)clock() * 1e3 / CLOCKS_PER_SEC;
    shmem_barrier_all();
    const long at_start = private_kib();
    shmem_barrier_all();
    for (int pe = 0; pe < shmem_n_pes(); pe++) shmem_long_atomic_inc(&word, pe);
    shmem_barrier_all();
    printf("%.1f %ld %ld\n", started, at_start, private_kib());
    shmem_finalize();
    return 0;
}
