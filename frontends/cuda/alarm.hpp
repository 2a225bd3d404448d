#pragma once

#include "cuda/heap.hpp"

namespace farside::nvshmem {

// Ends the job as a kernel has asked, or throws what it has found.
[[noreturn]] void act_on(const kernel::Alarm& alarm, const Heap& heap);

[[noreturn]] void exit_globally(int status);

}  // namespace farside::nvshmem
