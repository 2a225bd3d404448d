// scripts/nvshmem-ptx reads what these become.

#include <nvshmem.h>

__global__ void gives_signal(uint64_t* word, int op) { nvshmemx_signal_op(word, 1, op, 1); }

__global__ void awaits_signal(uint64_t* word) {
    nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1);
}

__global__ void copies_block(char* dest, size_t bytes) {
    nvshmemx_putmem_block(dest, dest + bytes, bytes, 1);
}

__global__ void reduces(double* data, size_t count) {
    nvshmemx_double_sum_reduce_block(NVSHMEM_TEAM_WORLD, data, data, count);
}

__global__ void exchanges(char* data, size_t bytes) {
    nvshmemx_alltoallmem_block(NVSHMEM_TEAM_WORLD, data, data + bytes, bytes);
}

__global__ void fences(int* flag) { nvshmem_fence(), nvshmem_int_p(flag, 1, 1); }
