// The heap's growth, the program's own buffers, and modules that it loads.

#include "harness.hpp"

namespace {

// From a kernel, a stream and the host, to the last words of the next PE's block.
void expect_reachable(void* block, size_t bytes) {
    auto* const tail = reinterpret_cast<uint64_t*>(static_cast<char*>(block) + bytes) - 4;
    auto* const flag = symmetric<uint64_t>();
    const auto* const source = stamped<uint64_t>(4);
    run(1, 1, [=] __device__ {
        nvshmem_uint64_put_signal(tail, source, 2, flag, 1, NVSHMEM_SIGNAL_SET, next());
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
        EXPECT(tail[1] == stamp<uint64_t>(previous(), 1));
    });
    nvshmemx_uint64_put_on_stream(tail + 2, source + 2, 1, next(), cudaStreamPerThread);
    nvshmem_uint64_put(tail + 3, source + 3, 1, next());
    EXPECT(cudaStreamSynchronize(cudaStreamPerThread) == cudaSuccess);
    nvshmem_barrier_all();
    EXPECT(contents(tail, 4) == stamps<uint64_t>(previous(), 4));
}

void* create_buffer(size_t bytes) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    EXPECT(cudaGetDevice(&properties.location.id) == cudaSuccess);
    const CUmemAccessDesc permission{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr start = 0;
    EXPECT(cuMemCreate(&handle, bytes, &properties, 0) == CUDA_SUCCESS &&
           cuMemAddressReserve(&start, bytes, 0, 0, 0) == CUDA_SUCCESS &&
           cuMemMap(start, bytes, 0, handle, 0) == CUDA_SUCCESS &&
           cuMemSetAccess(start, bytes, &permission, 1) == CUDA_SUCCESS);
    return reinterpret_cast<void*>(start);
}

}  // namespace

TEST(the_heap_grows_and_keeps_its_blocks) {
    const int* const old = stamped<int>(1);
    constexpr size_t bytes = size_t{33} << 20;
    void* const block = nvshmem_malloc(bytes);
    EXPECT(block != nullptr);
    expect_reachable(block, bytes);
    nvshmem_free(block);
    EXPECT(nvshmem_int_g(old, next()) == stamp<int>(next(), 0));
}

TEST(a_programs_buffer_becomes_symmetric) {
    constexpr size_t bytes = size_t{2} << 20;
    void* const buffer = create_buffer(bytes);
    EXPECT(nvshmemx_buffer_register_symmetric(buffer, 0, 0) == nullptr);
    int on_host = 0;
    EXPECT(nvshmemx_buffer_register_symmetric(me() == 0 ? &on_host : buffer, bytes, 0) == nullptr);
    for (const size_t asked : {bytes, bytes - 8}) {
        void* const block = nvshmemx_buffer_register_symmetric(buffer, asked, 0);
        EXPECT(block != nullptr);
        expect_reachable(block, bytes);
        EXPECT(contents(static_cast<uint64_t*>(buffer) + (bytes / 8) - 4, 4) ==
               stamps<uint64_t>(previous(), 4));
        EXPECT(nvshmemx_buffer_unregister_symmetric(block, 2 * bytes) ==
               NVSHMEMX_ERROR_INVALID_VALUE);
        EXPECT(nvshmemx_buffer_unregister_symmetric(block, asked) == NVSHMEMX_SUCCESS);
        EXPECT(nvshmem_ptr(block, me()) == nullptr);
    }
}

TEST(the_host_uses_buffers_on_another_gpu) {
    constexpr size_t count = 5000;
    constexpr size_t bytes = count * sizeof(int);
    int* const middle = symmetric<int>(count);
    int ours = 0;
    int gpus = 0;
    void* buffer = nullptr;
    EXPECT(cudaGetDevice(&ours) == cudaSuccess && cudaGetDeviceCount(&gpus) == cudaSuccess);
    EXPECT(cudaSetDevice((ours + 1) % gpus) == cudaSuccess &&
           cudaMalloc(&buffer, 2 * bytes) == cudaSuccess);
    EXPECT(cudaMemcpy(buffer, stamps<int>(me(), count).data(), bytes, cudaMemcpyDefault) ==
           cudaSuccess);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaSetDevice(ours) == cudaSuccess);
    int* const halves = static_cast<int*>(buffer);
    nvshmem_int_put(middle, halves, count, next());
    nvshmem_barrier_all();
    nvshmem_int_get(halves + count, middle, count, next());
    EXPECT(contents(halves + count, count) == stamps<int>(me(), count));
    EXPECT(cudaFree(buffer) == cudaSuccess);
}

TEST(kernels_use_registered_local_buffers) {
    constexpr size_t count = 20'000;
    constexpr size_t bytes = count * sizeof(int);
    std::vector<int> on_host = stamps<int>(me(), count);
    void* on_gpu = nullptr;
    EXPECT(cudaMalloc(&on_gpu, bytes) == cudaSuccess);
    EXPECT(nvshmemx_buffer_register(on_host.data(), bytes) == 0 &&
           nvshmemx_buffer_register(on_gpu, bytes) == 0);
    EXPECT(nvshmemx_buffer_register(&on_host[count - 1], 8) == NVSHMEMX_ERROR_INVALID_VALUE);
    int* const middle = symmetric<int>(count);
    const int* const source = on_host.data();
    run(1, block_size, [=] __device__ {
        nvshmemx_int_put_block(middle, source, count, next());
        nvshmemx_barrier_all_block();
        nvshmemx_getmem_block(on_gpu, middle, bytes, next());
    });
    EXPECT(contents(static_cast<int*>(on_gpu), count) == on_host);
    EXPECT(nvshmemx_buffer_unregister(on_gpu) == 0);
    nvshmemx_buffer_unregister_all();
    EXPECT(nvshmemx_buffer_unregister(on_host.data()) == NVSHMEMX_ERROR_INVALID_VALUE);
    EXPECT(cudaFree(on_gpu) == cudaSuccess);
}

#ifndef __CUDACC__
// The stand-in's GPUs have 16 GiB.
SCENARIO(heap_makes_room) {
    start();
    for (const size_t gibibytes : {size_t{10}, size_t{12}}) {
        void* const block = nvshmem_malloc(gibibytes << 30);
        EXPECT(block != nullptr);
        expect_reachable(block, gibibytes << 30);
        if (gibibytes == 12) EXPECT(nvshmem_malloc(size_t{5} << 30) == nullptr);
        nvshmem_free(block);
    }
}

TEST(a_loaded_module_gets_the_state) {
    farside::kernel::State state{};
    gpu_double::Image image{"farside_nvshmem_state", &state, sizeof state};
    auto* const module = reinterpret_cast<CUmod_st*>(&image);
    auto* const library = reinterpret_cast<CUlib_st*>(&image);
    EXPECT(nvshmemx_cumodule_init(module) == 0 && state.pes == pes() && state.pe == me());
    EXPECT(nvshmemx_cumodule_finalize(module) == 0);
    EXPECT(nvshmemx_cumodule_finalize(module) != 0);
    state = {};
    EXPECT(nvshmemx_culibrary_init(library) == 0 && state.pes == pes());
    EXPECT(nvshmemx_culibrary_finalize(library) == 0);
    image.name = "another";
    EXPECT(nvshmemx_cumodule_init(module) != 0);
}

// Kernels of version 1 have these compiled in.
static_assert(offsetof(farside::kernel::State, ring) == 56 &&
              offsetof(farside::kernel::Ring, alarm) == 1'114'240 &&
              offsetof(farside::kernel::Reserved, tiles) == 51'072 &&
              sizeof(farside::kernel::Team) == 280);
#endif
