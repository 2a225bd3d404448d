// Each source file has its own copy of the state, and so of the device code, which therefore needs
// no separate compilation.
#pragma once

#include <cuda_runtime.h>

#include "host.h"
#include "state.h"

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

// NOLINTBEGIN(*-definitions-in-headers)
static __constant__ State state;

static const char* upload_state(const State* value) {
    const cudaError_t result = cudaMemcpyToSymbol(state, value, sizeof *value);
    // The copy may still be on its way, and a kernel on another stream would not wait for it.
    return Module::explain(result == cudaSuccess ? cudaStreamSynchronize(nullptr) : result);
}
static const Module this_module(upload_state);
// NOLINTEND(*-definitions-in-headers)

}  // namespace farside::kernel
