// A stand-in for CUDA's runtime and its language. Each of a kernel's threads is one of the host's,
// and a launch returns when they have ended. So it tests logic and C++'s ordering, but not scopes,
// lockstep or streams.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

// NOLINTBEGIN(*-reserved-identifier, *-enum-size): CUDA's names
#define __host__
#define __device__
#define __global__
#define __constant__

struct dim3 {
    constexpr dim3(unsigned first = 1, unsigned second = 1, unsigned third = 1)
        : x(first), y(second), z(third) {}
    unsigned x;
    unsigned y;
    unsigned z;
};

inline thread_local constinit dim3 threadIdx;
inline thread_local constinit dim3 blockIdx;
inline thread_local constinit dim3 blockDim;
inline thread_local constinit dim3 gridDim;

void __syncthreads();
void __syncwarp(unsigned mask);
void __threadfence_system();
void __nanosleep(unsigned nanoseconds);
unsigned __isGlobal(const void* address);

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyDefault };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = struct Stream*;
inline constexpr std::nullptr_t cudaStreamPerThread = nullptr;
struct cudaFuncAttributes {
    int maxThreadsPerBlock;
};
// NOLINTEND(*-reserved-identifier, *-enum-size)

namespace gpu_double {

inline thread_local constinit bool in_kernel = false;
cudaError_t launch(dim3 grid, dim3 block, const std::function<void()>& kernel);

}  // namespace gpu_double

#define FARSIDE_NVSHMEM_EITHER(device, host) (::gpu_double::in_kernel ? (device) : (host))

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, std::size_t shared_bytes);
cudaError_t cudaMalloc(void** start, std::size_t bytes);
cudaError_t cudaFree(void* start);
cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes,
                                   cudaMemcpyKind kind, cudaStream_t /*stream*/) {
    return cudaMemcpy(to, from, bytes, kind);
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }

template <typename T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, std::size_t bytes) {
    std::memcpy(&symbol, from, bytes);
    return cudaSuccess;
}

// A whole warp, and a short one.
template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* /*kernel*/) {
    attributes->maxThreadsPerBlock = 35;
    return cudaSuccess;
}

// These two take kernels with one parameter, and for the second it is a pointer.
template <typename Parameter>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameter), dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared_bytes*/, cudaStream_t /*stream*/) {
    return gpu_double::launch(grid, block, [=] { kernel(*static_cast<Parameter*>(arguments[0])); });
}
cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared_bytes, cudaStream_t stream);
