// What libfarside-nvshmem-device has: the host's routines that launch kernels.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

#include "constants.h"

namespace farside::kernel {

enum class Reduction : uint8_t { sum, prod, max, min, bit_and, bit_or, bit_xor };
enum class Collective : uint8_t { broadcast, fcollect, alltoall };

struct Element {
    uint8_t bytes;
    bool is_signed;
    bool is_real;
};

// Each enqueues its work. `routine` is the program's, for messages.
namespace on_stream {

void put(const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking,
         cudaStream_t stream);
void get(const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking,
         cudaStream_t stream);
// It copies the value, of 8 bytes at most, before it returns.
void put_value(const char* routine, void* dest, const void* value, size_t bytes, int pe,
               cudaStream_t stream);
void put_signal(const char* routine, void* dest, const void* source, size_t bytes, uint64_t* word,
                uint64_t value, int op, int pe, bool blocking, cudaStream_t stream);
void wait_for_signal(const char* routine, uint64_t* word, int comparison, uint64_t value,
                     cudaStream_t stream);
void quiet(const char* routine, cudaStream_t stream);
int sync(const char* routine, nvshmem_team_t team, bool quiets, cudaStream_t stream);
int exchange(const char* routine, Collective kind, nvshmem_team_t team, void* dest,
             const void* source, size_t bytes, int root, cudaStream_t stream);
int reduce(const char* routine, Reduction op, Element element, nvshmem_team_t team, void* dest,
           const void* source, size_t count, cudaStream_t stream);
template <typename T>
int reduce(const char* routine, Reduction op, nvshmem_team_t team, T* dest, const T* source,
           size_t count, cudaStream_t stream) {
    const Element element{sizeof(T), std::is_signed_v<T>, std::is_floating_point_v<T>};
    return reduce(routine, op, element, team, dest, source, count, stream);
}
// Waits for what has been enqueued on cudaStreamPerThread.
int finish(const char* routine);

}  // namespace on_stream
}  // namespace farside::kernel

// With a grid of size 0, it launches the largest that can be resident.
extern "C" int nvshmemx_collective_launch(const void* kernel, dim3 grid, dim3 block,
                                          void** arguments, size_t shared_bytes,
                                          cudaStream_t stream);
extern "C" int nvshmemx_collective_launch_query_gridsize(const void* kernel, dim3 block,
                                                         void** arguments, size_t shared_bytes,
                                                         int* blocks);
