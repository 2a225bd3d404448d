/* A Global Arrays program that checks itself. It knows nothing of ARMCI. */

#include <ga-mpi.h>
#include <ga.h>
#include <macdecls.h>
#include <stdio.h>
#include <stdlib.h>

#include "hosts.h"

enum { N = 120, TASKS = 300, ELEMENTS = 50 };

static int me;
static int ranks;
static double whole[N][N];

#define EXPECT(condition) ((condition) ? (void)0 : GA_Error("expected " #condition, __LINE__))

static double entry(int row, int column) { return ((row * 3) + column) % 11; }

static void get_whole(int array) {
    NGA_Get(array, (int[]){0, 0}, (int[]){N - 1, N - 1}, whole, (int[]){N});
}

/* Each rank writes some of the rows, whoever owns them. */
static int make_matrix(void) {
    const int array = NGA_Create(C_DBL, 2, (int[]){N, N}, "matrix", NULL);
    for (int row = me; row < N; row += ranks) {
        for (int column = 0; column < N; ++column) whole[0][column] = entry(row, column);
        NGA_Put(array, (int[]){row, 0}, (int[]){row, N - 1}, whole, (int[]){N});
    }
    GA_Sync();
    return array;
}

static void check_algebra(void) {
    const int array = make_matrix();
    const int square = GA_Duplicate(array, "square");
    GA_Dgemm('N', 'T', N, N, N, 1, array, array, 0, square);
    get_whole(square);
    double trace = 0;
    for (int i = 0; i < N * N; ++i) {
        double sum = 0;
        for (int k = 0; k < N; ++k) sum += entry(i / N, k) * entry(i % N, k);
        EXPECT(whole[i / N][i % N] == sum);
        trace += i / N == i % N ? sum : 0;
    }
    EXPECT(GA_Ddot(array, array) == trace);
    double highest = 0;
    int where[2];
    NGA_Select_elem(array, "max", &highest, where);
    EXPECT(highest == 10 && entry(where[0], where[1]) == 10);
    GA_Destroy(square);
    GA_Destroy(array);
}

/* As a Fock matrix is built: ranks draw tasks from a counter, and add to overlapping patches. */
static void check_shared_work(void) {
    const int array = NGA_Create(C_DBL, 2, (int[]){N, N}, "sums", NULL);
    const int counter = NGA_Create(C_LONG, 1, (int[]){1}, "counter", NULL);
    GA_Zero(array);
    GA_Zero(counter);
    for (int i = 0; i < N * N; ++i) whole[i / N][i % N] = 1;
    for (long task = 0; (task = NGA_Read_inc(counter, (int[]){0}, 1)) < TASKS;) {
        double scale = (double)task;
        NGA_Acc(array, (int[]){1, 1}, (int[]){N - 2, N - 2}, whole, (int[]){N}, &scale);
    }
    GA_Sync();
    ga_nbhdl_t handle = 0;
    NGA_NbGet(array, (int[]){0, 0}, (int[]){N - 1, N - 1}, whole, (int[]){N}, &handle);
    NGA_NbWait(&handle);
    for (int i = 0; i < N * N; ++i) {
        const int inside = i / N % (N - 1) != 0 && i % N % (N - 1) != 0;
        EXPECT(whole[i / N][i % N] == (inside ? TASKS * (TASKS - 1) / 2.0 : 0));
    }
    GA_Destroy(counter);
    GA_Destroy(array);
}

static void check_scatter_and_locks(void) {
    const int array = NGA_Create(C_INT, 1, (int[]){N * N}, "list", NULL);
    GA_Zero(array);
    int values[ELEMENTS];
    int places[ELEMENTS];
    int* subscripts[ELEMENTS];
    for (int i = 0; i < ELEMENTS; ++i) {
        values[i] = i;
        places[i] = 1 + (i * 283);
        subscripts[i] = &places[i];
    }
    NGA_Scatter_acc(array, values, subscripts, ELEMENTS, (int[]){2});
    EXPECT(GA_Create_mutexes(ranks));
    for (int turn = 0; turn < 10; ++turn) {
        int count = 0;
        GA_Lock(0);
        NGA_Get(array, (int[]){0}, (int[]){0}, &count, NULL);
        ++count;
        NGA_Put(array, (int[]){0}, (int[]){0}, &count, NULL);
        GA_Unlock(0);
    }
    GA_Sync();
    EXPECT(GA_Destroy_mutexes());
    places[0] = 0;
    NGA_Gather(array, values, subscripts, ELEMENTS);
    for (int i = 0; i < ELEMENTS; ++i) EXPECT(values[i] == (i == 0 ? 10 : 2 * i) * ranks);
    GA_Destroy(array);
}

static void check_ghosts(void) {
    const int plain = make_matrix();
    const int array = NGA_Create_ghosts(C_DBL, 2, (int[]){N, N}, (int[]){1, 1}, "ghosts", NULL);
    GA_Copy(plain, array);
    GA_Update_ghosts(array);
    int low[2];
    int high[2];
    int sizes[2];
    int width = 0;
    double* mine = NULL;
    NGA_Distribution(array, me, low, high);
    NGA_Access_ghosts(array, sizes, (void*)&mine, &width);
    for (int row = 0; row < sizes[0]; ++row) {
        for (int column = 0; column < sizes[1]; ++column) {
            EXPECT(mine[(row * width) + column] ==
                   entry((low[0] + row + N - 1) % N, (low[1] + column + N - 1) % N));
        }
    }
    GA_Destroy(array);
    GA_Destroy(plain);
}

static void check_groups(void) {
    int members[64];
    members[0] = me % 2;
    int size = 1;
    for (int rank = members[0] + 2; rank < ranks && size < 64; rank += 2) members[size++] = rank;
    const int group = GA_Pgroup_create(members, size);
    GA_Pgroup_set_default(group);
    int told = 0;
    MPI_Comm_size(GA_MPI_Comm_pgroup(group), &told);
    EXPECT(told == size);
    const int array = NGA_Create(C_DBL, 2, (int[]){N, N}, "of a group", NULL);
    double value = me;
    GA_Brdcst(&value, sizeof value, size - 1);
    GA_Fill(array, &value);
    get_whole(array);
    GA_Dgop(&whole[N - 1][N - 1], 1, "+");
    EXPECT(whole[N - 1][N - 1] == size * members[size - 1]);
    GA_Destroy(array);
    GA_Pgroup_set_default(GA_Pgroup_get_world());
}

/* Each node has a copy of its own, and merging sums them. */
static void check_mirrors(void) {
    const int array =
        NGA_Create_config(C_DBL, 2, (int[]){N, N}, "mirrored", NULL, GA_Pgroup_get_mirror());
    GA_Zero(array);
    for (int i = 0; i < N * N; ++i) whole[i / N][i % N] = entry(i / N, i % N);
    NGA_Acc(array, (int[]){0, 0}, (int[]){N - 1, N - 1}, whole, (int[]){N}, (double[]){1});
    GA_Sync();
    GA_Merge_mirrored(array);
    get_whole(array);
    for (int i = 0; i < N * N; ++i) EXPECT(whole[i / N][i % N] == ranks * entry(i / N, i % N));
    GA_Destroy(array);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (!move_to_host(me)) MPI_Abort(MPI_COMM_WORLD, 1);
    GA_Initialize();
    EXPECT(MA_init(C_DBL, 4000000, 4000000));
    ranks = GA_Nnodes();
    check_algebra();
    check_shared_work();
    check_scatter_and_locks();
    check_ghosts();
    check_mirrors();
    check_groups();
    GA_Sync();
    if (me == 0) printf("correct on %d ranks\n", ranks);
    GA_Terminate();
    MPI_Finalize();
    return 0;
}
