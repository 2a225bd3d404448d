// Each PE's kernel sends its number to the next PE, and waits for that of the one before.
//
//   oshnvcc ring.cu -o ring && oshrun -n 2 ./ring

#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>

struct Inbox {
    int number;
    uint64_t filled;
};

__global__ void pass_on(Inbox* inbox) {
    const int me = nvshmem_my_pe();
    const int next = (me + 1) % nvshmem_n_pes();
    nvshmem_int_put_signal(&inbox->number, &me, 1, &inbox->filled, 1, NVSHMEM_SIGNAL_SET, next);
    nvshmem_signal_wait_until(&inbox->filled, NVSHMEM_CMP_EQ, 1);
}

int main() {
    nvshmem_init();
    int gpus = 1;
    cudaGetDeviceCount(&gpus);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);

    auto* inbox = static_cast<Inbox*>(nvshmem_calloc(1, sizeof(Inbox)));
    void* argument = static_cast<void*>(&inbox);
    nvshmemx_collective_launch(reinterpret_cast<const void*>(pass_on), 1, 1, &argument, 0, nullptr);
    cudaDeviceSynchronize();
    int number = -1;
    cudaMemcpy(&number, &inbox->number, sizeof number, cudaMemcpyDefault);
    std::printf("PE %d got %d\n", nvshmem_my_pe(), number);

    const bool right = (number + 1) % nvshmem_n_pes() == nvshmem_my_pe() && number >= 0;
    nvshmem_free(inbox);
    nvshmem_finalize();
    return right ? 0 : 1;
}
