// A stand-in for CUDA's runtime and its language. Each of a kernel's threads is one of the host's.
// So it tests logic, C++'s ordering and which calls wait for kernels, but not scopes or lockstep.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#pragma GCC visibility push(default)
// NOLINTBEGIN(*-reserved-identifier, *-enum-size): CUDA's names
#define __host__
#define __device__
#define __global__
#define __constant__
#define __shared__ static  // so only for a grid of one block

struct dim3 {
    constexpr dim3(unsigned first = 1, unsigned second = 1, unsigned third = 1)
        : x(first), y(second), z(third) {}
    unsigned x;
    unsigned y;
    unsigned z;
};

struct alignas(16) double2 {
    double x;
    double y;
};

inline thread_local constinit dim3 threadIdx;
inline thread_local constinit dim3 blockIdx;
inline thread_local constinit dim3 blockDim;
inline thread_local constinit dim3 gridDim;

void __syncthreads();
int __syncthreads_or(int mine);
void __syncwarp(unsigned mask);
int __any_sync(unsigned mask, int mine);
unsigned __activemask();
std::uint64_t __shfl_sync(unsigned mask, std::uint64_t mine, int lane);
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
void __threadfence_system();
void __nanosleep(unsigned nanoseconds);
unsigned __isGlobal(const void* address);

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyDefault };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = struct Stream*;
#define cudaStreamPerThread (reinterpret_cast<cudaStream_t>(2))
struct cudaPointerAttributes {
    const void* devicePointer;
};
struct cudaFuncAttributes {
    int maxThreadsPerBlock;
};
// NOLINTEND(*-reserved-identifier, *-enum-size)

namespace gpu_double {

inline thread_local constinit bool in_kernel = false;
cudaError_t launch(dim3 grid, dim3 block, cudaStream_t stream, std::function<void()> kernel);
// Of the largest grid that has been launched since the last call.
unsigned take_most_blocks();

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
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t rows,
                              cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize();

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

// One thread, since a block's barriers cost host threads a thousand times what they cost a GPU.
template <typename Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, Kernel* /*kernel*/,
                                               std::size_t /*shared_bytes*/, int /*most*/) {
    *grid = *block = 1;
    return cudaSuccess;
}

// These two take kernels with one parameter, and for the second it is a pointer.
template <typename Parameter>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameter), dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared_bytes*/, cudaStream_t stream) {
    return gpu_double::launch(
        grid, block, stream,
        [kernel, argument = *static_cast<Parameter*>(arguments[0])] { kernel(argument); });
}
cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                        std::size_t shared_bytes, cudaStream_t stream);
#pragma GCC visibility pop
