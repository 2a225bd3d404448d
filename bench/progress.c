/* What progress costs, and how soon it comes. Both PEs are on one machine, and so share a clock.
 *
 * usage: FARSIDE_TRANSPORT=tcp oshrun -n 2 progress
 */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

#include "timing.h"

static long word;
static int me;

static double processor_time(void) {
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return ((double)t.tv_sec * 1e9) + (double)t.tv_nsec;
}

static void idle(void) {
    shmem_barrier_all();
    sleep(1);
    const double before = processor_time();
    sleep(4);
    if (me == 0) printf("idle: %.2f%% of a core\n", (processor_time() - before) / 4e7);
}

/* PE 0 makes some puts and then computes, or sleeps. The last says when it was made. */
static void delay(const char* what, int puts, int sleeps) {
    enum { SAMPLES = 500 };
    double took[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) {
        word = 0;
        shmem_barrier_all();
        if (me == 1) {
            shmem_long_wait_until(&word, SHMEM_CMP_GT, 0);
            took[s] = (now() - (double)word) / 1e3;
            continue;
        }
        compute_for(4e3 * s);
        for (int i = 1; i <= puts; i++) shmem_long_p(&word, i == puts ? (long)now() : 0, 1);
        sleeps ? (void)usleep(5000) : compute_for(5e6);
    }
    if (me == 0) return;
    const double middle = median(took, SAMPLES);
    printf("%s: arrives after %.0f us, and 99%% within %.0f\n", what, middle,
           took[SAMPLES * 99 / 100]);
}

enum { PUTS = 20000000 };

static void* flood(void* target) {
    shmem_ctx_t ctx = SHMEM_CTX_INVALID;
    shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx);
    for (long i = 0; i < PUTS; i++) shmem_ctx_long_p(ctx, target, i, 1);
    shmem_ctx_destroy(ctx);
    return NULL;
}

/* Processor time would grow if they contended. */
static void threads(int count) {
    static long targets[4][8];
    pthread_t running[4];
    shmem_barrier_all();
    if (me == 1) return;
    const double before = processor_time();
    for (int i = 0; i < count; i++) pthread_create(&running[i], NULL, flood, targets[i]);
    for (int i = 0; i < count; i++) pthread_join(running[i], NULL);
    printf("%d threads with a context each: %.0f ns of processor time for each put\n", count,
           (processor_time() - before) / (double)(PUTS * (long)count));
}

int main(void) {
    int provided = 0;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    me = shmem_my_pe();
    idle();
    delay("a lone put", 1, 0);
    delay("a batch, while its PE computes", 3, 0);
    delay("a batch, while its PE sleeps", 3, 1);
    for (int count = 1; count <= 4; count *= 2) threads(count);
    shmem_finalize();
    return 0;
}
