#include "nvshmem/process.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/log.hpp"
#include "job/lifecycle/instance.hpp"
#include "job/lifecycle/launcher.hpp"
#include "nvshmem/modules.hpp"

namespace farside::nvshmem {
namespace {

std::atomic<bool> past_exit = false;
int exit_status = 0;

void finish_at_exit(int status, void* /*argument*/) {
    exit_status = status;
    if (!past_exit.exchange(true)) lifecycle::exit_unfinalized("exit", status);
}

[[gnu::constructor]] void prepare_process() {
    lifecycle::may_run_exit_handlers = false;
    // Loading a kernel at its first launch may wait for a running one, which may be waiting for
    // this one.
    ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    lifecycle::watch_forks();
    try {
        lifecycle::prepare_for_launcher();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): nvshmem_init reports it
    }
}

[[gnu::destructor]] void end_process() { lifecycle::take_leave_of_launcher(exit_status); }

std::unique_ptr<lifecycle::Instance> make_library(job::Bootstrap& place, const Settings& settings) {
    const bool is_first = lifecycle::last_pe < 0;
    if (is_first && place.pe() == 0) {
        for (const std::string& name : Settings::ignored_of_nvshmem(environ))
            log("warning: {:?} has no effect in Farside; docs/settings.md lists what has", name);
    }
    Modules::all().oldest_version();  // for its check
    gpu::require_driver();
    if (is_first) finish_before_cuda_exits();
    if (place.pes() > 1) lifecycle::flush_streams_when_stopped();
    return std::make_unique<Library>(place, settings);
}

// Collective.
void take_device_if_all_have_chosen() {
    if (library().device_if_taken() == nullptr &&
        library().job().world().holds_for_all(gpu::chosen_gpu().has_value()))
        library().device();
}

const job::Bootstrap* join_alone() {
    return lifecycle::invitation() ? &lifecycle::launchers_job() : nullptr;
}

}  // namespace

void initialise(const FindManager& find_manager) {
    const auto first = [&] {
        if (std::unique_ptr<job::ProcessManager> manager = find_manager()) {
            lifecycle::start(job::join_cluster(std::move(manager)), make_library);
        } else {
            lifecycle::start(lifecycle::launchers_job(), make_library);
        }
        take_device_if_all_have_chosen();
    };
    lifecycle::initialise(first, take_device_if_all_have_chosen);
}

void finalize() {
    if (!past_exit) lifecycle::finalize();
}

void finish_before_cuda_exits() { ::on_exit(finish_at_exit, nullptr); }

int status_of(const std::function<void()>& work) {
    try {
        work();
        return NVSHMEMX_SUCCESS;
    } catch (const Error& error) {
        log("PE {}: {} fails: {}", library().pe(), lifecycle::current_routine, error.what());
        return NVSHMEMX_ERROR_INVALID_VALUE;
    }
}

bool is_past_exit() { return past_exit; }

}  // namespace farside::nvshmem

const farside::lifecycle::Interface farside::lifecycle::interface{
    "nvshmem_init", "nvshmem_finalize", farside::nvshmem::join_alone};
