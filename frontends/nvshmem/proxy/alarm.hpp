#pragma once

#include "nvshmem/heap.hpp"

namespace farside::nvshmem {

// Ends the job as a kernel has asked, or throws what it has found.
[[noreturn]] void act_on(const kernel::Alarm& alarm, const Heap& heap);

// The host makes these mistakes too.
[[noreturn]] void refuse_misaligned(const void* word, std::size_t bytes);
[[noreturn]] void refuse_signal(int op);
[[noreturn]] void refuse_stride(std::ptrdiff_t stride);

[[noreturn]] void exit_globally(int status);

}  // namespace farside::nvshmem
