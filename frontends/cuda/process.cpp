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
// It is not destroyed at exit, since other threads may still use it.
std::atomic<Library*> current_library = nullptr;
bool joined_launchers_job = false;
bool has_started = false;
std::atomic<bool> past_exit = false;
int exit_status = 0;

[[noreturn]] void refuse_uninitialised() {
    front::refuse_uninitialised(has_started, "nvshmem_init", "nvshmem_finalize");
}

void after_fork_in_child() {
    front::forget_job_in_child();
    current_library = nullptr;
}

// Others may still use our memory, so a PE that has not finalized waits for them.
void finish_at_exit(int status, void* /*argument*/) {
    exit_status = status;
    if (past_exit.exchange(true)) return;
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
    // Loading a kernel at its first launch may wait for a running one, which may be waiting for
    // this one.
    ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
    try {
        front::prepare_for_launcher();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): nvshmem_init reports it
    }
}

[[gnu::destructor]] void end_process() { front::take_leave_of_launcher(exit_status); }

void start(const FindManager& find_manager) {
    std::unique_ptr<job::ProcessManager> manager = find_manager();
    joined_launchers_job = manager == nullptr;
    job::Bootstrap& place =
        manager ? *job::join_cluster(std::move(manager)).release() : front::launchers_job();
    front::joined = &place;
    const Settings settings = front::read_settings(place.pe());
    for (const std::string& name : place.pe() == 0 && !has_started
                                       ? Settings::ignored_of_nvshmem(environ)
                                       : std::vector<std::string>())
        log("warning: {:?} has no effect in Farside; docs/settings.md lists what has", name);
    Modules::all().oldest_version();  // for its check
    os::cuda::require_driver();
    if (!std::exchange(has_started, true)) finish_before_cuda_exits();
    if (place.pes() > 1) front::flush_streams_when_stopped();
    front::observing = front::start_recording(settings, place.pe());
    Library& made = *(current_library = new Library(place, settings));
    if (made.job().world().holds_for_all(os::cuda::chosen_gpu().has_value())) made.device();
}

}  // namespace

void initialise(const FindManager& find_manager) {
    if (front::is_forked_child) refuse_uninitialised();
    const std::scoped_lock lock(setup_mutex);
    if (initialisations++ == 0) {
        start(find_manager);
    } else if (library().device_if_taken() == nullptr &&
               library().job().world().holds_for_all(os::cuda::chosen_gpu().has_value())) {
        library().device();
    }
}

// Programs register this with atexit, so it also runs where there is nothing left to do.
void finalize() {
    if (front::is_forked_child || past_exit) return;
    const std::scoped_lock lock(setup_mutex);
    if (initialisations == 0 && has_started) return;
    Library& current = library();
    if (--initialisations > 0) return;
    current.finish(job::Departure::finalized);
    delete current_library.exchange(nullptr);
    if (!joined_launchers_job) delete front::joined.exchange(nullptr);
}

Library* library_if_running() { return current_library; }

Library& library() {
    Library* const current = current_library;
    if (current == nullptr) refuse_uninitialised();
    return *current;
}

void finish_before_cuda_exits() { ::on_exit(finish_at_exit, nullptr); }

int status_of(const std::function<void()>& work) {
    try {
        work();
        return NVSHMEMX_SUCCESS;
    } catch (const Error& error) {
        log("PE {}: {} fails: {}", library().pe(), front::current_routine, error.what());
        return NVSHMEMX_ERROR_INVALID_VALUE;
    }
}

bool is_past_exit() { return past_exit; }

}  // namespace farside::nvshmem

namespace farside::front {

const job::Bootstrap* try_to_join() noexcept {
    try {
        if (joined == nullptr && !is_forked_child && invitation()) joined = &launchers_job();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the caller does without
    }
    return joined;
}

const job::Job* job_if_running() {
    const nvshmem::Library* const current = nvshmem::current_library;
    return current == nullptr ? nullptr : current->job_if_running();
}

}  // namespace farside::front
