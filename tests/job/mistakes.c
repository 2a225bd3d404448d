/* Small wrong programs, for FARSIDE_CHECK and `farside status`. A comment names each mistake on the
 * line that its report should give. usage: mistakes NAME */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long source[8], dest[8], lock;
static const char* mistake;
static int me;

static int is(const char* name) { return strcmp(mistake, name) == 0; }

static void in_collectives(void) {
    shmem_team_t world = SHMEM_TEAM_WORLD;
    const size_t count = me == 0 ? 2 : 3;
    if (is("count")) shmem_long_sum_reduce(world, dest, source, count);        /* count */
    if (is("buffer")) shmem_long_sum_reduce(world, dest + me, source, 1);      /* buffer */
    if (is("root")) shmem_long_broadcast(world, dest, source, 1, me);          /* root */
    if (is("size")) shmem_malloc(count);                                       /* size */
    if (is("order") && me == 0) shmem_long_max_reduce(world, dest, source, 1); /* order */
    if (is("order")) shmem_barrier_all();                                      /* order */
    if (!is("teams")) return;
    shmem_team_t twin = SHMEM_TEAM_INVALID;
    shmem_team_split_strided(world, 0, 1, shmem_n_pes(), NULL, 0, &twin);
    if (me == 0) shmem_team_sync(twin); /* teams */
    shmem_barrier_all();
    if (me != 0) shmem_team_sync(twin);
}

static void in_the_heap(void) {
    long* const block = shmem_calloc(8, sizeof *block);
    long* const next = shmem_calloc(1, sizeof *next);
    if (is("overrun")) shmem_long_p(block + 8, 1, 1);                        /* overrun */
    if (is("strided")) shmem_long_iget(dest, block, 1, 4, 3, 1);             /* strided */
    if (is("local")) shmem_long_get(next, block, 2, 1);                      /* local */
    if (is("misaligned")) shmem_int_atomic_inc((int*)((char*)block + 2), 1); /* misaligned */
    if (is("store")) next[1] = 1;
    shmem_free(next);                                   /* store */
    if (is("freed")) shmem_long_atomic_add(next, 1, 1); /* freed */
    if (is("poison") && me == 0) printf("%lx\n", (unsigned long)*next);
}

static void in_completion(void) {
    if (is("lock") && me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (is("lock") && me == 1) shmem_clear_lock(&lock); /* lock */
    long value = 1;
    shmem_long_put_nbi(dest, &value, 1, 1); /* source */
    shmem_fence();
    if (is("source")) value = 2;
    shmem_quiet();
    value = 3;
    shmem_barrier_all();
}

/* Until a file `enough` exists, the last PE computes and the one before it polls. */
static void get_stuck(void) {
    const int last = shmem_n_pes() - 1;
    while (me == last && access("enough", F_OK) != 0) usleep(10000);
    if (me == last) shmem_long_p(dest, 2, last - 1);
    while (me == last - 1 && !shmem_long_test(dest, SHMEM_CMP_EQ, 2)) usleep(1000);
    shmem_barrier_all();
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    mistake = argv[1];
    shmem_init();
    me = shmem_my_pe();
    in_collectives();
    in_the_heap();
    in_completion();
    if (is("stuck")) get_stuck();
    shmem_finalize();
    return 0;
}
