/* Small programs that end badly, or oddly. The first argument picks one. */
#include <pthread.h>
#include <shmem.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int me;
static long word, lock, sync_words[SHMEM_SYNC_SIZE];
static const long constant = 1;
static const char* argument;

static int is(const char* name) { return strcmp(argument, name) == 0; }

static void start(void) {
    shmem_init();
    me = shmem_my_pe();
}

static void* wait_for_word(void* unused) {
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    return unused;
}

/* Every PE makes the same mistake. */
static int misuse(void) { /* NOLINT(*-cognitive-complexity): a flat list */
    long on_stack = 0;
    shmem_ctx_t ctx = SHMEM_CTX_INVALID;
    shmem_team_t team = SHMEM_TEAM_INVALID;
    if (is("before-init")) shmem_long_p(&word, 1, 0);
    if (is("quiet-before-init")) shmem_quiet();
    start();
    long* block = shmem_malloc(64);
    if (is("pe-high")) shmem_long_p(block, 1, 77);
    if (is("pe-negative")) shmem_long_atomic_add(&word, 1, -1);
    if (is("stack")) shmem_long_g(&on_stack, 0);
    if (is("null")) shmem_long_put(block, shmem_malloc(0), (size_t)shmem_n_pes(), 0);
    if (is("past-heap")) shmem_putmem(block, block, 1 << 20, 0);
    if (is("stride-past-heap")) shmem_long_iput(block, block, 1 << 20, 1, 2, 0);
    if (is("negative-count")) shmem_long_get(&on_stack, block, (size_t)-1, 0);
    if (is("constant")) shmem_long_p((long*)&constant, 2, 0);
    if (is("free-twice")) shmem_free(block), shmem_free(block);
    if (is("alignment")) shmem_align(24, 8);
    if (is("comparison")) shmem_long_wait_until(&word, 99, 0);
    if (is("signal-op")) shmem_putmem_signal(NULL, NULL, 0, (uint64_t*)block, 1, 42, 0);
    if (is("root")) shmem_long_broadcast(SHMEM_TEAM_WORLD, block, block, 1, 9);
    if (is("reduce-stack")) shmem_long_sum_reduce(SHMEM_TEAM_WORLD, block, &on_stack, 1);
    if (is("active-set")) shmem_barrier(0, 1, 3, sync_words);
    if (is("invalid-team")) shmem_team_sync(team);
    if (is("invalid-context")) shmem_ctx_long_p(ctx, block, 1, 0);
    if (is("unheld-lock")) shmem_clear_lock(&lock);
    if (is("lock-twice")) shmem_set_lock(&lock), shmem_set_lock(&lock);
    if (is("garbage-lock")) lock = -1, shmem_set_lock(&lock);
    shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &team, NULL, 0, &(shmem_team_t){0});
    shmem_team_create_ctx(team, 0, &ctx);
    if (is("pe-outside-team")) shmem_ctx_long_p(ctx, block, 1, 1);
    shmem_team_destroy(team);
    if (is("destroyed-context")) shmem_ctx_long_p(ctx, block, 1, 0);
    if (is("destroyed-team")) shmem_team_sync(team);
    shmem_finalize();
    if (is("after-finalize")) shmem_long_p(&word, 1, 0);
    return 0;
}

/* PE 1 leaves in the way that DEPARTURE names, while the others do what the argument names. */
static int desertion(void) {
    const char* const how = getenv("DEPARTURE");
    const char* const pe = getenv("FARSIDE_PE");
    if (how == NULL || pe == NULL) return 2;
    if (strcmp(how, "early") == 0 && strcmp(pe, "1") == 0) return 0;
    start();
    if (me == 1) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 1) {
        if (strcmp(how, "kill") == 0) raise(SIGKILL);
        if (strcmp(how, "finalize") == 0) shmem_finalize();
        return strcmp(how, "fail") == 0 ? 3 : 0;
    }
    pthread_t thread;
    if (is("main-gone") && pthread_create(&thread, NULL, wait_for_word, NULL) == 0)
        pthread_exit(NULL);
    if (is("barrier")) shmem_barrier_all();
    if (is("active-set")) shmem_barrier(0, 0, shmem_n_pes(), sync_words);
    if (is("lock")) shmem_set_lock(&lock);
    if (is("value")) wait_for_word(NULL);
    if (is("thread") && pthread_create(&thread, NULL, wait_for_word, NULL) == 0)
        pthread_join(thread, NULL);
    if (is("stubborn")) signal(SIGTERM, SIG_IGN);
    while (is("stubborn")) pause();
    shmem_finalize();
    return 0;
}

static void* set_word_late(void* unused) {
    sleep(1);
    shmem_long_atomic_set(&word, 1, 0);
    return unused;
}

/* PE 1 is long gone when the value that PE 0 waits for comes, from PE 2 or from another thread. */
static int late_writer(void) {
    int provided = 0;
    pthread_t thread;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    if (shmem_my_pe() == 2) set_word_late(NULL);
    if (shmem_my_pe() != 0) return 0;
    if (shmem_n_pes() == 2 && pthread_create(&thread, NULL, set_word_late, NULL) == 0)
        pthread_detach(thread);
    wait_for_word(NULL);
    return puts("arrived") < 0;
}

static void* last_block;

static void say_goodbye(void) {
    shmem_free(last_block);
    shmem_finalize();
    printf("handler %d\n", me);
}

/* PE 0 ends the job while PE 1 waits, PE 2 computes and PE 3 polls. All have unflushed output. */
static int global_exit(void) {
    static char buffer[BUFSIZ];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    start();
    last_block = shmem_malloc(8);
    atexit(say_goodbye);
    printf("buffered %d\n", me);
    shmem_barrier_all();
    if (me == 0) shmem_global_exit((int)strtol(argument, NULL, 10));
    if (me == 1) wait_for_word(NULL);
    while (me == 3 && !shmem_long_test(&word, SHMEM_CMP_EQ, 1)) usleep(100);
    for (;;) pause();
}

static int handler_before_start_pes(void) {
    atexit(say_goodbye);
    start_pes(0);
    me = shmem_my_pe();
    last_block = shmem_malloc(8);
    if (me == 1) usleep(300000);
    return 0;
}

static int hello(void) {
    if (is("start_pes")) start_pes(0), start_pes(0);
    if (!is("start_pes")) shmem_init();
    shmem_long_atomic_inc(&word, 0);
    shmem_barrier_all();
    if (shmem_my_pe() == 0) printf("%ld of %d\n", word, shmem_n_pes());
    if (is("finalize")) shmem_finalize();
    return 0;
}

static int fails_after_finalizing(void) {
    start();
    shmem_finalize();
    if (me == 1) return 5;
    sleep(2);
    return puts("results written") < 0;
}

static int exhaust(void) {
    start();
    const size_t bytes = strtoull(argument, NULL, 0);
    void* const too_much = shmem_malloc(bytes);
    long* const small = shmem_malloc(8);
    shmem_long_p(small, 1, 0);
    shmem_finalize();
    return too_much != NULL;
}

static int huge_transfer(void) {
    const size_t bytes = ((size_t)4 << 30) + 4099;
    start();
    char* const far = shmem_malloc(bytes);
    if (me == 0) {
        char* const near =
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        near[1] = 'a', near[bytes / 2] = 'b', near[bytes - 1] = 'c';
        shmem_putmem(far, near, bytes, 1);
        shmem_quiet();
        char back[4] = {0};
        shmem_char_iget(back, far + 1, 1, (ptrdiff_t)(bytes / 2), 1, 1);
        shmem_char_iget(back + 1, far + (bytes / 2), 1, (ptrdiff_t)(bytes / 2), 2, 1);
        puts(back);
    }
    shmem_finalize();
    return 0;
}

/* Prints what an idle PE holds that is its alone, in KiB. */
static int private_memory(void) {
    start();
    shmem_barrier_all();
    FILE* const report = fopen("/proc/self/smaps_rollup", "r");
    if (report == NULL) return 2;
    long total = 0;
    for (char line[200]; fgets(line, sizeof line, report) != NULL;) {
        if (strncmp(line, "Private_", 8) == 0) total += strtol(strchr(line, ':') + 1, NULL, 10);
    }
    fclose(report);
    printf("%ld\n", total);
    shmem_finalize();
    return 0;
}

static atomic_long global_count;
static atomic_int counting = 1;

static void* count(void* own_count) {
    for (; counting; ++*(long*)own_count) ++global_count;
    return NULL;
}

static int thread_before_init(void) {
    long own_count = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, count, &own_count) != 0) return 2;
    while (global_count == 0) usleep(100);
    start();
    counting = 0;
    pthread_join(thread, NULL);
    shmem_finalize();
    return global_count != own_count;
}

/* The child is the PE. */
static int fork_before_init(void) {
    int status = 1;
    if (fork() == 0) return hello();
    wait(&status);
    return status != 0 || word != 0;
}

/* A child may not communicate, and a program that a PE starts is a job of its own. */
static int children(void) {
    if (system(argument) != 0) return 2;
    start();
    atexit(shmem_finalize);
    int statuses[2] = {-1, -1};
    if (fork() == 0) exit(0);
    wait(&statuses[0]);
    if (me == 0 && fork() == 0) shmem_long_p(&word, 1, 1), _exit(0);
    wait(&statuses[1]);
    if (me == 0 && system(argument) != 0) return 2;
    shmem_barrier_all();
    return statuses[0] != 0 || statuses[1] == 0 || word != 0;
}

/* Both executables can use the heap, but only one has `word`. */
static int mixed_programs(void) {
    start();
    long* const block = shmem_calloc(1, sizeof *block);
    shmem_long_p(block, 7, 1 - me);
    shmem_barrier_all();
    printf("%ld %d %d\n", *block, shmem_pe_accessible(1 - me),
           shmem_addr_accessible(&word, 1 - me));
    shmem_barrier_all();
    if (me == 0) shmem_long_p(&word, 1, 1);
    shmem_finalize();
    return 0;
}

static int stay(void) {
    start();
    printf("%d\n", getpid());
    wait_for_word(NULL);
    return 0;
}

int main(int argc, char** argv) {
#define SCENARIO(name) {#name, name}
    static const struct {
        const char* name;
        int (*run)(void);
    } scenarios[] = {SCENARIO(misuse),
                     SCENARIO(desertion),
                     SCENARIO(late_writer),
                     SCENARIO(global_exit),
                     SCENARIO(hello),
                     SCENARIO(fails_after_finalizing),
                     SCENARIO(exhaust),
                     SCENARIO(huge_transfer),
                     SCENARIO(private_memory),
                     SCENARIO(thread_before_init),
                     SCENARIO(fork_before_init),
                     SCENARIO(children),
                     SCENARIO(mixed_programs),
                     SCENARIO(stay),
                     SCENARIO(handler_before_start_pes)};
    argument = argc > 2 ? argv[2] : "";
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) return scenarios[i].run();
    }
    fputs("no such scenario\n", stderr);
    return 2;
}
