#include "nvshmem/bootstrap/mpi_module.hpp"

#include "base/error.hpp"
#include "job/lifecycle/over_mpi.hpp"

farside::job::ProcessManager* farside_manage_with_mpi(const void* comm) {
    if (!farside::lifecycle::mpi_is_running()) {
        throw farside::Error(
            "MPI is not running; call MPI_Init first, and use the MPI that Farside was built with");
    }
    return farside::lifecycle::manage_with(*static_cast<const MPI_Comm*>(comm)).release();
}
