// Starts on each half of an MPI job, and then on the whole. It has no kernels.

#include <mpi.h>
#include <nvshmem.h>

#include <cstdlib>

namespace {

bool passes_a_token(MPI_Comm comm) {
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.mpi_comm = &comm;
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    int* const word = static_cast<int*>(nvshmem_malloc(sizeof(int)));
    nvshmem_int_p(word, rank, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    nvshmem_barrier_all();
    const int token = nvshmem_int_g(word, rank);
    nvshmem_finalize();
    return token == (rank + ranks - 1) % ranks;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    const bool passed = passes_a_token(half) && passes_a_token(MPI_COMM_WORLD);
    MPI_Comm_free(&half);
    MPI_Finalize();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
