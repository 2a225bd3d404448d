/* One source, any OpenSHMEM library (1.4 or later): times the operations that applications lean on
 * and checks what each one moved. Prints "ROW NANOSECONDS" per operation, or "ROW wrong".
 *
 * usage: oshrun -n N operations [ROW...]      N >= 2; "start" only initialises and finalises
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

enum { TABLE = 1 << 13, BATCH = 1 << 12, BULK = 4 << 20, SAMPLES = 5 };
static const double SAMPLE_NS = 20e6;

static int me, npes, next;
static long *flag, *table, *agreed, *result;
static double *bulk_in, *bulk_out, *work;
static long global_table[TABLE], picks[BATCH], gathered[BATCH];
static long psync[2][SHMEM_SYNC_SIZE];
static long wrong;

static long stamp(int pe, long i) { return (pe * 1000003L) + i + 1; }
static void expect(int holds) { wrong += !holds; }

/* Resets every buffer, so that each sample starts from known contents. */
static void reset(void) {
    *flag = 0;
    for (long i = 0; i < TABLE; i++) table[i] = global_table[i] = stamp(me, i);
    for (int i = 0; i < BULK / 8; i++) bulk_in[i] = me + (i % 97), bulk_out[i] = -1;
    shmem_barrier_all();
}

/* A row runs n rounds; its check runs after a barrier, outside the timing. */
static void pingpong(long n) {
    for (long i = 1; i <= n && me < 2; i++) {
        if (me == 0) shmem_long_p(flag, i, 1);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, i);
        if (me == 1) shmem_long_p(flag, i, 0);
    }
}
static void flag_is_n(long n) { expect(me != 1 || *flag == n); }

static void put_quiet(long n) {
    for (long i = 1; i <= n && me == 0; i++) shmem_long_p(flag, i, 1), shmem_quiet();
}

static void get(long n) {
    long bad = 0;
    for (long i = 0; i < n && me == 0; i++)
        bad += shmem_long_g(&table[i & 63], 1) != stamp(1, i & 63);
    expect(!bad);
}

static void fetch_add(long n) {
    long bad = 0;
    for (long i = 0; i < n && me == 0; i++) bad += shmem_long_atomic_fetch_add(flag, 1, 1) != i;
    expect(!bad);
}

static void scatter_into(long* to, long n) {
    for (long r = 0; r < n; r++)
        for (int i = 0; i < BATCH; i++) shmem_long_p(&to[picks[i]], -picks[i], next);
    shmem_quiet();
}
static void scattered(const long* to) {
    for (int i = 0; i < BATCH; i++) expect(to[picks[i]] == -picks[i]);
}
static void scatter(long n) { scatter_into(table, n); }
static void scatter_check(long n) { (void)n, scattered(table); }
static void scatter_global(long n) { scatter_into(global_table, n); }
static void scatter_global_check(long n) { (void)n, scattered(global_table); }

static void histogram(long n) {
    for (long r = 0; r < n; r++)
        for (int i = 0; i < BATCH; i++) shmem_long_atomic_add(&table[picks[i]], 1, next);
    shmem_quiet();
}
static void histogram_check(long n) {
    long added = 0;
    for (long i = 0; i < TABLE; i++) added += table[i] - stamp(me, i);
    expect(added == n * BATCH);
}

static void gather(long n) {
    for (long r = 0; r < n; r++) {
        for (int i = 0; i < BATCH; i++) shmem_long_get_nbi(&gathered[i], &table[picks[i]], 1, next);
        shmem_quiet();
    }
}
static void gather_check(long n) {
    (void)n;
    for (int i = 0; i < BATCH; i++) expect(gathered[i] == stamp(next, picks[i])), gathered[i] = 0;
}

static void strided(long n) {
    for (long r = 0; r < n && me == 0; r++)
        shmem_double_iput(bulk_out, bulk_in, 16, 1, 1024, 1), shmem_quiet();
}
static void strided_check(long n) {
    (void)n;
    for (int i = 0; i < 1024 && me == 1; i++)
        expect(bulk_out[16L * i] == i % 97 && bulk_out[(16L * i) + 1] == -1);
}

static void put_bytes(size_t bytes, long n) {
    for (long r = 0; r < n && me == 0; r++)
        shmem_putmem_nbi(bulk_out, bulk_in, bytes, 1), shmem_quiet();
}
static void arrived(size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(double) && me == 1; i++)
        expect(bulk_out[i] == (double)(i % 97));
}
static void put_4k(long n) { put_bytes(4096, n); }
static void put_4k_check(long n) { (void)n, arrived(4096); }
static void put_4m(long n) { put_bytes(BULK, n); }
static void put_4m_check(long n) { (void)n, arrived(BULK); }

static void barrier(long n) {
    for (long r = 0; r < n; r++) shmem_barrier_all();
}

static void sum(int count, long n) {
    for (long r = 0; r < n; r++)
        shmem_double_sum_to_all(bulk_out, bulk_in, count, 0, 0, npes, work + (r % 2 * (BULK / 8)),
                                psync[r % 2]);
}
static void summed(int count) {
    const int sum_of_pes = npes * (npes - 1) / 2;
    for (int i = 0; i < count; i++) expect(bulk_out[i] == sum_of_pes + (npes * (i % 97)));
}
static void sum_1(long n) { sum(1, n); }
static void sum_1_check(long n) { (void)n, summed(1); }
static void sum_4m(long n) { sum(BULK / 8, n); }
static void sum_4m_check(long n) { (void)n, summed(BULK / 8); }

static const struct row {
    const char* name;
    void (*run)(long), (*check)(long);
    double operations; /* per round */
} rows[] = {
    {"pingpong", pingpong, flag_is_n, 2},
    {"put_quiet", put_quiet, flag_is_n, 1},
    {"get", get, NULL, 1},
    {"fetch_add", fetch_add, flag_is_n, 1},
    {"scatter", scatter, scatter_check, BATCH},
    {"scatter_global", scatter_global, scatter_global_check, BATCH},
    {"histogram", histogram, histogram_check, BATCH},
    {"gather", gather, gather_check, BATCH},
    {"strided", strided, strided_check, 1},
    {"put_4k", put_4k, put_4k_check, 1},
    {"put_4m", put_4m, put_4m_check, 1},
    {"barrier", barrier, NULL, 1},
    {"sum_1", sum_1, sum_1_check, 1},
    {"sum_4m", sum_4m, sum_4m_check, 1},
};

/* PE 0's time for n rounds and the closing barrier, known to every PE. */
static double sample(const struct row* row, long n) {
    reset();
    double start = now();
    row->run(n);
    shmem_barrier_all();
    *agreed = (long)(now() - start);
    if (row->check) row->check(n);
    shmem_barrier_all();
    return (double)shmem_long_g(agreed, 0);
}

static double median_ns(const struct row* row) {
    long n = 1;
    sample(row, n);
    while (sample(row, n) < SAMPLE_NS && n < 1L << 34) n *= 4;
    double took[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) took[s] = sample(row, n);
    return median(took, SAMPLES) / (double)n / row->operations;
}

/* The mean time of 20 atomics, 2 ms apart, while the target computes outside the library. */
static double busy_target_ns(void) {
    reset();
    double waited = 0;
    if (me == 1) compute_for(200e6);
    for (long i = 0; i < 20 && me == 0; i++) {
        compute_for(2e6);
        const double start = now();
        expect(shmem_long_atomic_fetch_add(flag, 1, 1) == i);
        waited += now() - start;
    }
    shmem_barrier_all();
    return waited / 20;
}

static void report(const char* name, double ns) {
    if (wrong) shmem_long_atomic_add(result, wrong, 0);
    shmem_barrier_all();
    if (me == 0 && *result)
        printf("%s wrong\n", name);
    else if (me == 0)
        printf("%s %.3f\n", name, ns);
    fflush(stdout);
    *result = wrong = 0;
    shmem_barrier_all();
}

static int wanted(const char* name, int argc, char** argv) {
    for (int i = 1; i < argc; i++)
        if (!strcmp(argv[i], name)) return 1;
    return argc == 1;
}

int main(int argc, char** argv) {
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) psync[0][i] = psync[1][i] = SHMEM_SYNC_VALUE;
    shmem_init();
    if (argc == 2 && !strcmp(argv[1], "start")) return shmem_finalize(), 0;
    me = shmem_my_pe(), npes = shmem_n_pes(), next = (me + 1) % npes;
    if (npes < 2) return fputs("operations: needs 2 PEs or more\n", stderr), 2;
    flag = shmem_align(128, 128), agreed = shmem_align(128, 128), result = shmem_calloc(1, 128);
    table = shmem_align(4096, TABLE * sizeof *table);
    bulk_in = shmem_align(4096, BULK), bulk_out = shmem_align(4096, BULK),
    work = shmem_align(4096, 2L * BULK);
    uint64_t state = 88172645463325252ULL;
    for (int i = 0; i < BATCH; i++)
        state ^= state << 13, state ^= state >> 7, state ^= state << 17,
            picks[i] = (long)(state % TABLE);

    for (size_t r = 0; r < sizeof rows / sizeof *rows; r++)
        if (wanted(rows[r].name, argc, argv)) report(rows[r].name, median_ns(&rows[r]));
    if (wanted("busy_target", argc, argv)) report("busy_target", busy_target_ns());
    shmem_finalize();
    return 0;
}
