// The dispatch of a mixture-of-experts layer, with one expert on each PE. A block sends each token
// to its expert with one put-and-signal, and the expert starts on a token as soon as it has
// arrived.
//
//   oshnvcc moe_dispatch.cu -o moe_dispatch && oshrun -n 2 ./moe_dispatch

#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>

constexpr unsigned tokens = 16;  // on each PE
constexpr unsigned hidden = 1024;
constexpr unsigned most_pes = 64;

// NOLINTBEGIN(*-c-arrays)
struct Layer {
    float mine[tokens][hidden];
    float received[most_pes][tokens][hidden];  // by sender, so that nobody competes for a place
    uint64_t arrived[most_pes][tokens];
    unsigned right_values;
};
// NOLINTEND(*-c-arrays)

// A real router has weights, and tells the experts what is coming.
__device__ int expert_for(int pe, unsigned token) {
    return (pe + static_cast<int>(token * token)) % nvshmem_n_pes();
}
__device__ float value_of(int pe, unsigned token, unsigned i) {
    return static_cast<float>((((static_cast<unsigned>(pe) * tokens) + token) * hidden) + i);
}

__global__ void dispatch(Layer* layer) {
    const int me = nvshmem_my_pe();
    for (unsigned token = blockIdx.x; token < tokens; token += gridDim.x) {
        for (unsigned i = threadIdx.x; i < hidden; i += blockDim.x)
            layer->mine[token][i] = value_of(me, token, i);
        nvshmemx_float_put_signal_nbi_block(layer->received[me][token], layer->mine[token], hidden,
                                            &layer->arrived[me][token], 1, NVSHMEM_SIGNAL_SET,
                                            expert_for(me, token));
    }

    unsigned right = 0;
    for (int pe = 0; pe < nvshmem_n_pes(); ++pe) {
        for (unsigned token = blockIdx.x; token < tokens; token += gridDim.x) {
            if (expert_for(pe, token) != me) continue;
            nvshmem_signal_wait_until(&layer->arrived[pe][token], NVSHMEM_CMP_EQ, 1);
            for (unsigned i = threadIdx.x; i < hidden; i += blockDim.x)
                right += layer->received[pe][token][i] == value_of(pe, token, i) ? 1U : 0U;
        }
    }
    nvshmem_uint_atomic_add(&layer->right_values, right, 0);
}

int main() {
    nvshmem_init();
    const auto pes = static_cast<unsigned>(nvshmem_n_pes());
    if (pes > most_pes) nvshmem_global_exit(2);
    int gpus = 1;
    cudaGetDeviceCount(&gpus);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);

    auto* layer = static_cast<Layer*>(nvshmem_calloc(1, sizeof(Layer)));
    void* argument = static_cast<void*>(&layer);
    nvshmemx_collective_launch(reinterpret_cast<const void*>(dispatch), 4, 32, &argument, 0,
                               nullptr);
    nvshmemx_barrier_all_on_stream(nullptr);
    cudaStreamSynchronize(nullptr);

    const unsigned right = nvshmem_uint_g(&layer->right_values, 0);
    if (nvshmem_my_pe() == 0)
        std::printf("%u of %u values reached their experts\n", right, pes * tokens * hidden);
    nvshmem_free(layer);
    nvshmem_finalize();
    return right == pes * tokens * hidden ? 0 : 1;
}
