#pragma once

#include <mpi.h>

#include <memory>

#include "job/bootstrap/process_manager.hpp"

namespace farside::lifecycle {

// Between MPI_Init and MPI_Finalize.
bool mpi_is_running();
// MPI ends the job itself, unless the program has asked it not to.
void expect_success(int result, const char* call);

// Collective. It has a copy of the communicator, and stands in for the launcher.
std::unique_ptr<job::ProcessManager> manage_with(MPI_Comm comm);

}  // namespace farside::lifecycle
