#include "cuda/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "base/log.hpp"
#include "common/launcher.hpp"
#include "common/process.hpp"
#include "cuda/modules.hpp"

namespace farside::nvshmem {
namespace {

std::mutex setup_mutex;
int initialisations = 0;
// These two are not destroyed at exit, since other threads may still use them.
std::atomic<Library*> current_library = nullptr;
std::atomic<job::Bootstrap*> joined = nullptr;
bool joined_launchers_job = false;
bool has_started = false;
bool forked_child = false;
std::atomic<bool> past_exit = false;
int exit_status = 0;

[[noreturn]] void refuse_uninitialised() {
    if (forked_child) throw Error("called in a process that a PE forked; only the PE itself may");
    throw Error("called {}; call nvshmem_init first",
                has_started ? "after the last nvshmem_finalize" : "before nvshmem_init");
}

void after_fork_in_child() {
    if (joined.exchange(nullptr) == nullptr) return;
    forked_child = true;
    front::observing = false;
    current_library = nullptr;
}

// Others may still use our memory, so a PE that has not finalized waits for them.
void finish_at_exit(int status, void* /*argument*/) {
    exit_status = status;
    past_exit = true;
    Library* const current = current_library;
    if (current == nullptr) return;
    front::current_routine = "exit";
    try {
        if (status == 0) current->finish(job::Departure::exited);
        if (Device* const device = current->device_if_taken()) device->stop_proxy();
    } catch (const std::exception& error) {
        front::fail(error);
    }
}

[[gnu::constructor]] void prepare_process() {
    front::may_run_exit_handlers = false;
    // Loading a kernel at its first launch may wait for a running one, and meanwhile hold up the
    // copies that this one is waiting for.
    ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
    try {
        front::prepare_for_launcher();
    } catch (
        const std::exception&) {  // NOLINT(*-empty-catch): nvshmem_init tries again, and reports
    }
}

[[gnu::destructor]] void end_process() { front::take_leave_of_launcher(exit_status); }

void start(const FindManager& find_manager) {
    const Settings settings = Settings::read(environ);
    std::unique_ptr<job::ProcessManager> manager = find_manager(settings);
    joined_launchers_job = manager == nullptr;
    job::Bootstrap& place = *(joined = manager ? job::join_cluster(std::move(manager)).release()
                                               : &front::launchers_job());
    Modules::all().check_versions();
    os::cuda::require_driver();
    // After the driver's own handler, so that ours runs first.
    if (!std::exchange(has_started, true)) ::on_exit(finish_at_exit, nullptr);
    if (place.pes() > 1) front::flush_streams_when_stopped();
    if (place.pe() == 0) {
        for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    }
    front::observing = front::start_recording(settings, place.pe());
    Library& made = *(current_library = new Library(place, settings));
    if (holds_for_all(made.job().world(), os::cuda::chosen_gpu().has_value())) made.device();
}

}  // namespace

void initialise(const FindManager& find_manager) {
    if (forked_child) refuse_uninitialised();
    const std::scoped_lock lock(setup_mutex);
    if (initialisations++ == 0) {
        start(find_manager);
    } else if (library().device_if_taken() == nullptr &&
               holds_for_all(library().job().world(), os::cuda::chosen_gpu().has_value())) {
        library().device();
    }
}

// Programs register this with atexit, so it also runs where there is nothing left to do.
void finalize() {
    if (forked_child || past_exit) return;
    const std::scoped_lock lock(setup_mutex);
    if (initialisations == 0 && has_started) return;
    Library& current = library();
    if (--initialisations > 0) return;
    current.finish(job::Departure::finalized);
    delete current_library.exchange(nullptr);
    if (!joined_launchers_job) delete joined.exchange(nullptr);
}

Library* library_if_running() { return current_library; }

Library& library() {
    Library* const current = current_library;
    if (current == nullptr) refuse_uninitialised();
    return *current;
}

bool is_past_exit() { return past_exit; }

}  // namespace farside::nvshmem

namespace farside::front {

const job::Bootstrap* bootstrap_if_joined() { return nvshmem::joined; }

const job::Bootstrap* try_to_join() noexcept {
    try {
        if (nvshmem::joined == nullptr && !nvshmem::forked_child && invitation())
            nvshmem::joined = &launchers_job();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the caller does without
    }
    return nvshmem::joined;
}

const job::Job* job_if_running() {
    const nvshmem::Library* const current = nvshmem::current_library;
    return current == nullptr ? nullptr : current->job_if_running();
}

bool is_forked_child() { return nvshmem::forked_child; }

}  // namespace farside::front
