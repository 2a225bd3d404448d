// Starts on an OpenSHMEM job's PEs, which go on afterwards. It has no kernels.

#include <nvshmem.h>
#include <shmem.h>

#include <cstdlib>

int main() {
    shmem_init();
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_SHMEM, &attributes);
    const int me = shmem_my_pe();
    const int pes = shmem_n_pes();
    int* const word = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
    nvshmem_int_atomic_add(word, me + 1, 0);
    nvshmem_barrier_all();
    const bool passed = nvshmem_my_pe() == me && nvshmem_int_g(word, 0) == pes * (pes + 1) / 2;
    nvshmem_finalize();
    shmem_barrier_all();
    shmem_finalize();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
