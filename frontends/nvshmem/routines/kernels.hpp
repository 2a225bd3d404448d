#pragma once

#include <farside/nvshmem/host.h>

// What the rest of the library needs of streams.cu. The GPU must be current. `stream` is the
// driver's, and each function returns null or CUDA's reason for its failure.
namespace farside::kernel {

// Starts a kernel that takes staged batches until none has come for a moment.
const char* launch_mover(void* stream);
// Either end may be any memory.
const char* copy_strided(void* dest, const void* source, const Strided& shape, void* stream);

}  // namespace farside::kernel
