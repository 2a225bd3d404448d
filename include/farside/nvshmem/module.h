// Each source file has its own copy of the state, and so of the device code, which therefore needs
// no separate compilation.
#pragma once

#include <cuda_runtime.h>

#include "host.h"
#include "state.h"

// nvshmemx_cumodule_init finds it by this name. Separate compilation would rename a static one.
// NOLINTBEGIN(*-definitions-in-headers)
extern "C" {
#ifdef __CUDACC_RDC__
inline __constant__
    __attribute__((visibility("hidden"))) farside::kernel::State farside_nvshmem_state;
#else
static __constant__ farside::kernel::State farside_nvshmem_state;
#endif
}

namespace farside::kernel {

// Has the host library call a function whenever the state changes.
class Module {
  public:
    explicit Module(farside_nvshmem_upload upload) : upload_(upload) {
        farside_nvshmem_add_module(version, upload);
    }
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;
    ~Module() { farside_nvshmem_remove_module(upload_); }

    static const char* explain(cudaError_t result) {
        return result == cudaSuccess ? nullptr : cudaGetErrorString(result);
    }

  private:
    farside_nvshmem_upload upload_;
};

static __device__ inline const State& state() { return farside_nvshmem_state; }

static const char* upload_state(const State* value) {
    const cudaError_t result = cudaMemcpyToSymbol(farside_nvshmem_state, value, sizeof *value);
    // The copy may still be on its way, and a kernel on another stream would not wait for it.
    return Module::explain(result == cudaSuccess ? cudaStreamSynchronize(nullptr) : result);
}
static const Module this_module(upload_state);
// NOLINTEND(*-definitions-in-headers)

}  // namespace farside::kernel
