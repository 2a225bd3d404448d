#pragma once

#include <cuda_runtime.h>
#include <farside/nvshmem/host.h>

#include <array>
#include <cstdio>

// For the code that calls CUDA's runtime, and sees only the library's public headers.
namespace farside::kernel {

template <typename... Values>
[[noreturn]] void fail(const char* routine, const char* format, Values... values) {
    std::array<char, 256> cause{};
    std::snprintf(cause.data(), cause.size(), format, values...);
    farside_nvshmem_fail(routine, cause.data());
}

inline int expect_done(const char* routine, cudaError_t result) {
    if (result != cudaSuccess) fail(routine, "CUDA reports: %s", cudaGetErrorString(result));
    return NVSHMEMX_SUCCESS;
}

}  // namespace farside::kernel
