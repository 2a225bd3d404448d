#include "cuda/mpi_module.hpp"

#include "base/error.hpp"
#include "common/over_mpi.hpp"

farside::job::ProcessManager* farside_manage_with_mpi(const void* comm) {
    if (!farside::front::mpi_is_running()) {
        throw farside::Error(
            "MPI is not running; call MPI_Init first, and use the MPI that Farside was built with");
    }
    return farside::front::manage_with(*static_cast<const MPI_Comm*>(comm)).release();
}
