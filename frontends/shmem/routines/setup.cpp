// Initialisation, finalization and queries about the job.

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/bytes.hpp"
#include "base/log.hpp"
#include "os/memory/memory_checker.hpp"
#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/process.hpp"
#include "shmem/routines/entry.hpp"
#include "shmem/window.hpp"

namespace farside::shmem {
namespace {

int exit_status = 0;
bool started_by_start_pes = false;

void warn_of_other_launchers() {
    if (job::Invitation::inherited()) return;
    // Cray's PALS gives no size, so it is the second process that tells.
    if (const char* const rank = std::getenv("PALS_RANKID");
        rank != nullptr && std::string_view(rank) == "1") {
        log("warning: Cray's launcher offers no PMIx, so each process is a job of one PE; add "
            "--pmi=pmix to mpiexec");
        return;
    }
    for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
        const char* size = std::getenv(name);
        if (size == nullptr || std::string_view(size) == "1") continue;
        log("warning: {}={:?}, but the launcher offers neither PMIx nor PMI_FD, so this is a job "
            "of one PE; with srun, add --mpi=pmix",
            name, std::string_view(size));
        return;
    }
}

void report_start(const Settings& settings, const job::Job& job) {
    if (settings.debug) {
        const auto segments = job.memory().segments();
        const auto& globals = segments[job::SymmetricMemory::first_globals_segment];
        log("PE {} of {}: process {}, heap at {} with a limit of {}, {} of globals at {}, inline "
            "paths {}",
            job.pe(), job.pes(), ::getpid(), fmt::ptr(job.memory().heap().data()),
            format_bytes(job.memory().heap().size()), format_bytes(globals.size.load()),
            fmt::ptr(globals.start),
            window_is_open() ? "on" : "off for a profiler, a check or a trace");
    }
    if (job.pe() != 0) return;
    if (job.pes() == 1) warn_of_other_launchers();
    // oshrun hands such a job on, unless a script hides the program from it.
    if (job.pes() > 1 && invitation() && ::dlsym(RTLD_DEFAULT, "PMPI_Init") != nullptr) {
        log("warning: oshrun has started a program that has MPI, in which each PE is a world of "
            "one rank; to use MPI, start it with mpirun or mpiexec");
    }
    if (settings.print_version || settings.print_info) {
        std::printf("%s %s (OpenSHMEM %d.%d)\n", SHMEM_VENDOR_STRING, FARSIDE_VERSION,
                    SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION);
    }
    if (settings.print_info) std::fputs(Settings::describe(environ).c_str(), stdout);
}

void start(bool concurrent) {
    const bool instrumented = find_instrumentation();
    os::memory_checker::muting = os::memory_checker::is_present();
    Call::enter_library();
    if (last_pe < 0)
        ::on_exit([](int status, void* /*argument*/) { exit_status = status; }, nullptr);
    Settings settings;
    lifecycle::start(launchers_job(), [&](job::Bootstrap& place, const Settings& given) {
        settings = given;
        if (place.pes() > 1) flush_streams_when_stopped();
        job::FrontEnd front_end = hooks();
        front_end.finds_races = instrumented || settings.check_races;
        front_end.guards_heap = os::memory_checker::watches_heaps();
        return std::make_unique<Library>(place, globals(), settings, front_end, concurrent);
    });
    const job::Job& job = library().job;
    if (!job.networked()) os::memory_checker::muting = false;
    if (!is_observing()) open_window(job);
    report_start(settings, job);
}

// Every level is served by the same thread-safe code, so programs get what they ask for.
int init(int level) {
    if (level < SHMEM_THREAD_SINGLE || level > SHMEM_THREAD_MULTIPLE) {
        throw Error("{} is not a thread level; use a SHMEM_THREAD_ constant", level);
    }
    const bool concurrent = level == SHMEM_THREAD_MULTIPLE;
    initialise(
        [&] {
            start(concurrent);
            thread_level = level;
        },
        [&] {
            agree_on_active_sets(library(), concurrent);
            thread_level = std::max(thread_level.load(), level);
        });
    return thread_level;
}

void init() { init(SHMEM_THREAD_SERIALIZED); }

int init_thread(int requested, int* provided) {
    const int level = init(requested);
    if (provided != nullptr) *provided = level;
    return 0;
}

// One that is not the last is a barrier.
void finalize_once() {
    lifecycle::finalize([] {
        Library& current = library();
        if (is_checking()) current.default_context().quiet();
        check_collective(current.job.world(), "");
        current.barrier_all();
    });
}

// A destructor, so that it comes after the program's exit handlers, which may still communicate.
[[gnu::destructor]] void finalize_at_exit() {
    exit_unfinalized(started_by_start_pes ? "the implicit finalization of start_pes" : "exit",
                     exit_status);
    report_recording();
    const int status = is_forked_child ? exit_status : status_after_races(exit_status);
    if (status != exit_status) flush_and_exit(status);
    take_leave_of_launcher(status);
}

[[noreturn]] void global_exit(int status) {
    if (auto* const current = instance_if_running<Library>();
        current != nullptr && current->detector) {
        report_races_now(*current->detector);
        status = status_after_races(status);
    }
    end_job({job::AbortStatus::Kind::requested, static_cast<std::uint8_t>(status)},
            status == 0 ? "" : fmt::format("shmem_global_exit({})", status));
}

void start_pes() {
    if (current_instance != nullptr) return;
    init();
    started_by_start_pes = true;
}

int known(const std::atomic<int>& number) {
    const int value = number.load(std::memory_order_relaxed);
    if (value < 0) refuse_uninitialised();
    return value;
}

bool pe_accessible(int pe) {
    const job::Job& job = library().job;
    return pe >= 0 && pe < job.pes() && job.runs_same_program(pe);
}

void get_version(int* major, int* minor) {
    *required(major, "major") = SHMEM_MAJOR_VERSION;
    *required(minor, "minor") = SHMEM_MINOR_VERSION;
}

void get_name(char* name) {
    std::memcpy(required(name, "name"), SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

}  // namespace

void Library::finish(job::Departure how) {
    handles.flush_all();
    if (detector) {
        finish_with_detector(job, *detector, how);
    } else {
        job.finish(how);
    }
    close_window();
    forget_all_active_sets();
}

// Mapped memory outlives its PE, but over the network the PE must stay until the others are done.
void Library::on_exit(int status) {
    if (status != 0) {
        if (detector) report_races_now(*detector);
    } else if (started_by_start_pes || job.networked()) {
        finish(started_by_start_pes ? job::Departure::finalized : job::Departure::exited);
    }
}

void Library::on_fork() noexcept {
    close_window();
    forget_all_active_sets();
}

}  // namespace farside::shmem

using namespace farside::shmem;

ROUTINE(void, _init, (), init())
ROUTINE(int, _init_thread, (int requested, int* provided), init_thread(requested, provided))
ROUTINE(void, _finalize, (), finalize_once())
ROUTINE(void, _query_initialized, (int* initialized),
        void(*required(initialized, "initialized") = current_instance != nullptr))
ROUTINE(void, _query_thread, (int* provided), void(*required(provided, "provided") = thread_level))
ROUTINE(int, _my_pe, (), known(last_pe))
ROUTINE(int, _n_pes, (), known(last_pes))
ROUTINE(int, _pe_accessible, (int pe), pe_accessible(pe))
ROUTINE(void, _info_get_version, (int* major, int* minor), get_version(major, minor))
ROUTINE(void, _info_get_name, (char* name), get_name(name))
ROUTINE(void, _pcontrol, (int /*level*/, ...), void())

extern "C" void pshmem_global_exit(int status) { global_exit(status); }
extern "C" __attribute__((weak, alias("pshmem_global_exit"))) void shmem_global_exit(int status);

UNPREFIXED_ROUTINE(void, start_pes, (int /*npes*/), farside::shmem::start_pes())
UNPREFIXED_ROUTINE(int, _my_pe, (), known(last_pe))
UNPREFIXED_ROUTINE(int, _num_pes, (), known(last_pes))
