#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <deque>
#include <thread>
#include <vector>

#include "cuda_runtime.h"
#include "driver.hpp"

namespace gpu_double {
namespace {

constexpr unsigned lanes = 32;

class Barrier {
  public:
    explicit Barrier(unsigned threads) : threads_(threads) {
        pthread_barrier_init(&barrier_, nullptr, threads);
    }
    Barrier(const Barrier&) = delete;
    Barrier& operator=(const Barrier&) = delete;
    ~Barrier() { pthread_barrier_destroy(&barrier_); }

    unsigned threads() const { return threads_; }
    void wait() { pthread_barrier_wait(&barrier_); }

  private:
    unsigned threads_;
    pthread_barrier_t barrier_{};
};

thread_local Barrier* my_block = nullptr;
thread_local Barrier* my_warp = nullptr;

dim3 index_in(dim3 shape, unsigned number) {
    return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

// As with CUDA, a thread that has chosen no GPU gets the first.
int use_gpu() {
    int device = 0;
    if (cuCtxGetDevice(&device) != 0) cudaSetDevice(0);
    return device;
}

}  // namespace

cudaError_t launch(dim3 grid, dim3 block, const std::function<void()>& kernel) {
    const unsigned block_size = block.x * block.y * block.z;
    std::deque<Barrier> barriers;
    std::vector<std::jthread> threads;
    for (unsigned number = 0; number < grid.x * grid.y * grid.z; ++number) {
        Barrier* const whole = &barriers.emplace_back(block_size);
        for (unsigned thread = 0; thread < block_size; ++thread) {
            if (thread % lanes == 0) barriers.emplace_back(std::min(lanes, block_size - thread));
            threads.emplace_back([=, &kernel, warp = &barriers.back()] {
                in_kernel = true;
                my_block = whole;
                my_warp = warp;
                gridDim = grid;
                blockDim = block;
                blockIdx = index_in(grid, number);
                threadIdx = index_in(block, thread);
                kernel();
            });
        }
    }
    return cudaSuccess;
}

}  // namespace gpu_double

using namespace gpu_double;

// NOLINTBEGIN(*-reserved-identifier)
void __syncthreads() { my_block->wait(); }

void __syncwarp(unsigned mask) {
    if (std::cmp_not_equal(std::countr_one(mask), my_warp->threads())) std::abort();
    my_warp->wait();
}

void __threadfence_system() { std::atomic_thread_fence(std::memory_order_seq_cst); }

// There are far more threads than cores.
void __nanosleep(unsigned /*nanoseconds*/) {
    thread_local unsigned polls = 0;
    ++polls % 16 != 0 ? std::this_thread::yield()
                      : std::this_thread::sleep_for(std::chrono::microseconds(50));
}

unsigned __isGlobal(const void* address) { return view_of(address) != nullptr; }
// NOLINTEND(*-reserved-identifier)

const char* cudaGetErrorString(cudaError_t /*error*/) { return "invalid argument"; }

cudaError_t cudaGetDeviceCount(int* count) {
    *count = gpus();
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = use_gpu();
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= gpus()) return cudaErrorInvalidValue;
    void* context = nullptr;
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
    *value = 2;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int threads,
                                                          std::size_t /*shared_bytes*/) {
    *blocks = 64 / threads;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
    use_gpu();
    return cuMemAlloc_v2(reinterpret_cast<std::byte**>(start), bytes) == 0 ? cudaSuccess
                                                                           : cudaErrorInvalidValue;
}

cudaError_t cudaFree(void* start) {
    use_gpu();
    cuMemFree_v2(static_cast<std::byte*>(start));
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
    copy(to, from, bytes);
    return cudaSuccess;
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared_bytes, cudaStream_t stream) {
    return cudaLaunchKernel(reinterpret_cast<void (*)(void*)>(const_cast<void*>(kernel)), grid,
                            block, arguments, shared_bytes, stream);
}
