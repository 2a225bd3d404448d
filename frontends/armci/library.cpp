#include "armci/library.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/error.hpp"
#include "job/lifecycle/ending.hpp"
#include "job/lifecycle/instance.hpp"
#include "os/threads.hpp"

namespace farside::armci {
namespace {

job::FrontEnd armci_hooks() {
    job::FrontEnd hooks = lifecycle::hooks();
    // Other ARMCIs wait inside MPI, so programs expect their own messages to move meanwhile.
    hooks.lend_time = [] {
        if (auto* current = lifecycle::instance_if_running<Library>())
            current->groups.world().communicator().make_progress();
    };
    hooks.shares_pointers = true;
    if (only_main_thread_uses_mpi()) hooks.helper_threads = os::list_threads();
    return hooks;
}

Commons& allocate_commons(job::Job& job) {
    void* const room = job.heap().allocate_zeroed(sizeof(Commons));
    if (room == nullptr)
        throw Error(Fault::no_resources, "{}", job.heap().explain_failure(sizeof(Commons), 1));
    job.heap().end_symmetry();
    return *static_cast<Commons*>(room);
}

void start(MPI_Comm comm) {
    // Many programs end with fewer finalizations than they began with initialisations.
    if (lifecycle::last_pe < 0) before_mpi_ends([] { lifecycle::finalize_all("MPI_Finalize"); });
    lifecycle::start(job::join_cluster(lifecycle::manage_with(comm)),
                     [&](job::Bootstrap& place, const Settings& settings) {
                         return std::make_unique<Library>(place, Communicator::copy_of(comm),
                                                          settings);
                     });
}

int known(int last, int (*ask_mpi)(MPI_Comm, int*)) {
    if (last < 0 && !mpi_is_running()) lifecycle::refuse_uninitialised();
    if (last < 0) ask_mpi(MPI_COMM_WORLD, &last);
    return last;
}

}  // namespace

Library::Library(job::Bootstrap& bootstrap, Communicator&& world, const Settings& settings)
    : job(bootstrap, no_globals, settings, armci_hooks(), false),
      commons(allocate_commons(job)),
      groups(job, nodes, std::move(world)) {}

void initialise(MPI_Comm comm) {
    lifecycle::initialise(
        [&] { start(comm); },
        [&] {
            if (comm != MPI_COMM_WORLD &&
                !library().groups.world().communicator().has_ranks_of(comm))
                throw Error("ARMCI is running on another communicator; call ARMCI_Finalize first");
        });
}

void finalize() {
    if (lifecycle::current_instance != nullptr) lifecycle::finalize();
}

int my_rank() { return known(lifecycle::last_pe, MPI_Comm_rank); }

int rank_count() { return known(lifecycle::last_pes, MPI_Comm_size); }

void abort_job(int code, const char* message) {
    const auto status = static_cast<std::uint8_t>(code);
    lifecycle::end_job(
        {job::AbortStatus::Kind::failure, status == 0 ? std::uint8_t{EXIT_FAILURE} : status},
        fmt::format("{}: {}{}code {}", lifecycle::current_routine,
                    message == nullptr ? "" : message, message == nullptr ? "" : "; ", code));
}

}  // namespace farside::armci

const farside::lifecycle::Interface farside::lifecycle::interface{"ARMCI_Init", "ARMCI_Finalize",
                                                                  nullptr};
