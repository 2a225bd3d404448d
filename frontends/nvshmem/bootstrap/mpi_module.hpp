#pragma once

#include "job/bootstrap/process_manager.hpp"

// The one function of a library that is loaded only when a program starts from MPI, so that others
// need none. It throws, and the caller owns the result.
extern "C" [[gnu::visibility("default")]] farside::job::ProcessManager* farside_manage_with_mpi(
    const void* comm);
