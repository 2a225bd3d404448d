#pragma once

#include "job/bootstrap/process_manager.hpp"

namespace farside::nvshmem {

// The PEs of the OpenSHMEM library that this process is running, ours or any other.
std::unique_ptr<job::ProcessManager> manage_with_shmem();

}  // namespace farside::nvshmem
