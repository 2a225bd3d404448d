// All of libfarside-nvshmem-device.

#include <farside/nvshmem/streams.h>

#include "nvshmem/routines/runtime_errors.hpp"

namespace farside::kernel {
namespace {

int most_resident_blocks(const char* routine, const void* kernel, dim3 block, size_t shared_bytes) {
    int gpu = 0;
    int processors = 0;
    int each = 0;
    expect_done(routine, cudaGetDevice(&gpu));
    expect_done(routine, cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu));
    expect_done(routine,
                cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &each, kernel, static_cast<int>(block.x * block.y * block.z), shared_bytes));
    return processors * each;
}

}  // namespace
}  // namespace farside::kernel

int nvshmemx_collective_launch_query_gridsize(const void* kernel, dim3 block, void** /*arguments*/,
                                              size_t shared_bytes, int* blocks) {
    if (blocks == nullptr) farside_nvshmem_fail(__func__, "`blocks` is a null pointer");
    farside_nvshmem_size(__func__, NVSHMEM_TEAM_WORLD);
    *blocks = farside::kernel::most_resident_blocks(__func__, kernel, block, shared_bytes);
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_collective_launch(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    using farside::kernel::expect_done;
    farside_nvshmem_prepare(__func__);
    const auto most = static_cast<unsigned>(
        farside::kernel::most_resident_blocks(__func__, kernel, block, shared_bytes));
    const unsigned long long blocks = 1ULL * grid.x * grid.y * grid.z;
    if (blocks > most || most == 0) {
        farside::kernel::fail(__func__,
                              "a grid of %llu blocks cannot be resident, since this GPU holds %u "
                              "of them; ask nvshmemx_collective_launch_query_gridsize",
                              blocks, most);
    }
    return expect_done(__func__,
                       cudaLaunchCooperativeKernel(kernel, blocks == 0 ? dim3(most) : grid, block,
                                                   arguments, shared_bytes, stream));
}
