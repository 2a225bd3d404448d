/* Counts the calls of one routine that shmem.h would otherwise inline. */
#include <shmem.h>
/* After shmem.h, as a profiler may have it. */
#include <pshmem.h>
#include <stdio.h>

int calls;

void shmem_long_atomic_inc(long* dest, int pe) {
    calls++;
    pshmem_long_atomic_inc(dest, pe);
}

void shmem_finalize(void) {
    printf("%d call\n", calls);
    pshmem_finalize();
}
