#include "armci/library.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <cstdlib>
#include <mutex>

#include "base/error.hpp"
#include "common/ending.hpp"
#include "common/process.hpp"
#include "os/threads.hpp"

namespace farside::armci {
namespace {

std::mutex setup_mutex;
int initialisations = 0;
int last_rank = -1;
int last_count = -1;

job::FrontEnd armci_hooks() {
    job::FrontEnd hooks = front::hooks();
    // Other ARMCIs wait inside MPI, so programs expect their own messages to move meanwhile.
    hooks.lend_time = [] {
        if (Library* current = current_library)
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

void after_fork_in_child() {
    front::forget_job_in_child();
    if (const Library* parents = current_library.exchange(nullptr))
        parents->job.memory().after_fork_in_child();
}

void stop() {
    Library& current = library();
    current.links.flush_all();
    current.job.finish(job::Departure::finalized);
    front::report_recording();
    initialisations = 0;
    delete current_library.exchange(nullptr);
    delete front::joined.exchange(nullptr);
}

// Many programs end with fewer finalizations than they began with initialisations.
void stop_with_mpi() {
    front::current_routine = "MPI_Finalize";
    try {
        const std::scoped_lock lock(setup_mutex);
        if (current_library != nullptr) stop();
    } catch (const std::exception& error) {
        front::fail(error);
    }
}

void start(MPI_Comm comm) {
    if (last_rank < 0) {
        ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
        before_mpi_ends(stop_with_mpi);
    }
    job::Bootstrap& place = *job::join_cluster(front::manage_with(comm)).release();
    front::joined = &place;  // which owns it, as current_library does
    last_rank = place.pe();
    last_count = place.pes();
    try {
        const Settings settings = front::read_settings(place.pe());
        const bool recording = front::start_recording(settings, place.pe());
        current_library = new Library(place, Communicator::copy_of(comm), settings);
        front::checking = library().job.checks();
        front::observing = recording || front::checking;
    } catch (const std::exception& error) {
        front::fail(error);
    }
}

int known(int last, int (*ask_mpi)(MPI_Comm, int*)) {
    if (last < 0 && !mpi_is_running()) refuse_uninitialised();
    if (last < 0) ask_mpi(MPI_COMM_WORLD, &last);
    return last;
}

}  // namespace

Library::Library(job::Bootstrap& bootstrap, Communicator&& world, const Settings& settings)
    : job(bootstrap, no_globals, settings, armci_hooks(), false),
      commons(allocate_commons(job)),
      groups(job, nodes, std::move(world)) {}

void refuse_uninitialised() {
    front::refuse_uninitialised(last_rank >= 0, "ARMCI_Init", "ARMCI_Finalize");
}

void initialise(MPI_Comm comm) {
    if (front::is_forked_child) refuse_uninitialised();
    const std::scoped_lock lock(setup_mutex);
    if (initialisations == 0) {
        start(comm);
    } else if (comm != MPI_COMM_WORLD &&
               !library().groups.world().communicator().has_ranks_of(comm)) {
        throw Error("ARMCI is running on another communicator; call ARMCI_Finalize first");
    }
    ++initialisations;
}

void finalize() {
    if (front::is_forked_child) return;
    const std::scoped_lock lock(setup_mutex);
    if (initialisations == 0) return;
    if (--initialisations == 0) stop();
}

int my_rank() { return known(last_rank, MPI_Comm_rank); }

int rank_count() { return known(last_count, MPI_Comm_size); }

void abort_job(int code, const char* message) {
    const auto status = static_cast<std::uint8_t>(code);
    front::end_job(
        {job::Verdict::Kind::failure, status == 0 ? std::uint8_t{EXIT_FAILURE} : status},
        fmt::format("{}: {}{}code {}", front::current_routine, message == nullptr ? "" : message,
                    message == nullptr ? "" : "; ", code));
}

}  // namespace farside::armci

namespace farside::front {

const job::Bootstrap* try_to_join() noexcept { return joined; }

const job::Job* job_if_running() {
    const armci::Library* const current = armci::current_library;
    return current == nullptr ? nullptr : &current->job;
}

}  // namespace farside::front
