// It uses both of NVSHMEM's libraries, and needs no nvcc.

#include <nvshmem.h>

int main() {
    nvshmem_init();
    nvshmemx_barrier_all_on_stream(nullptr);
    nvshmem_finalize();
}
