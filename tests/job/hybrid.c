/* OpenSHMEM and MPI in one program. With an argument, OpenSHMEM is the outer of the two. */
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

static int from_previous = -1;

int main(int argc, char** argv) {
    const int shmem_is_outer = argc > 1;
    if (shmem_is_outer) shmem_init();
    MPI_Init(&argc, &argv);
    if (!shmem_is_outer) shmem_init();

    int rank = 0;
    int size = 0;
    int sum = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    shmem_int_p(&from_previous, rank, (rank + 1) % size);
    shmem_quiet();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(&from_previous, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    const int agree = rank == shmem_my_pe() && size == shmem_n_pes();
    if (rank == 0) printf("%d ranks, sum %d\n", size, sum);

    if (!shmem_is_outer) shmem_finalize();
    MPI_Finalize();
    if (shmem_is_outer) shmem_finalize();
    return !agree;
}
