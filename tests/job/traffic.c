/* Checked traffic between the halves of a job, for scripts/fault to disturb. Each PE writes its
 * process's number to `pid.PE` once it is under way. The job goes on until a file `enough` exists.
 *
 * usage: traffic SEED
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { words = 1 << 18 };

static int me;
static uint64_t additions, signals;
static long wants_to_stop, stopping;

static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static void expect(int holds, const char* what, uint64_t round) {
    if (holds) return;
    fprintf(stderr, "PE %d: wrong %s in round %lu\n", me, what, round);
    exit(99);
}

static void say_ready(void) {
    char name[32];
    snprintf(name, sizeof name, "pid.%d", me);
    FILE* const file = fopen(name, "w");
    if (file == NULL || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0) abort();
}

/* Every PE writes the same to its partner, so `model` is what its own block should hold too. All of
 * that is checked in each round, since a late packet could spoil any part. */
int main(int argc, char** argv) {
    if (argc != 2) return 2;
    const uint64_t seed = strtoull(argv[1], NULL, 10);
    static uint64_t model[words];
    static uint64_t back[words];
    shmem_init();
    me = shmem_my_pe();
    const int partner = (me + (shmem_n_pes() / 2)) % shmem_n_pes();
    uint64_t* const block = shmem_calloc(words, sizeof *block);
    uint64_t added = 0;
    for (uint64_t round = 1; stopping == 0; round++) {
        const uint64_t dice = mix((seed << 32) + round);
        const size_t count = 1 + (dice % (round % 4 == 0 ? 2000 : words - 1));
        const size_t first = mix(dice) % (words - count);
        for (size_t i = first; i < first + count; i++) model[i] = dice + i;
        shmem_uint64_put_signal_nbi(block + first, model + first, count, &signals, 1,
                                    SHMEM_SIGNAL_ADD, partner);
        for (uint64_t i = 0; i < dice % 3000; i++, added++)
            shmem_uint64_atomic_inc(&additions, partner);
        shmem_fence();
        expect(shmem_uint64_atomic_fetch_inc(&additions, partner) == added++, "count", round);
        expect(shmem_signal_wait_until(&signals, SHMEM_CMP_GE, round) == round, "signal", round);
        expect(memcmp(block, model, sizeof model) == 0, "byte after a put", round);

        shmem_quiet();
        shmem_uint64_get(back, block + first, count, partner);
        expect(memcmp(back, model + first, count * sizeof *back) == 0, "byte after a get", round);
        if (round == 20) say_ready();
        wants_to_stop = me == 0 && access("enough", F_OK) == 0;
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &stopping, &wants_to_stop, 1);
    }
    shmem_finalize();
    return 0;
}
