#include "job/lifecycle/instance.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/lifecycle/call.hpp"
#include "job/lifecycle/ending.hpp"

namespace farside::lifecycle {
namespace {

// Recursive, because a failure under it may run exit handlers that finalize.
std::recursive_mutex setup_mutex;
int initialisations = 0;
bool owns_bootstrap = false;
// A forked child can neither use nor destroy it. Leak checkers should know that it is not lost.
const Instance* volatile parents_instance = nullptr;

void after_fork_in_child() {
    if (joined.exchange(nullptr) != nullptr) is_forked_child = true;
    observing = checking = false;
    Instance* const parents = current_instance.exchange(nullptr);
    if (parents == nullptr) return;
    parents->on_fork();
    if (const job::Job* const job = parents->running_job()) job->memory().after_fork_in_child();
    parents_instance = parents;
}

void stop() {
    instance<Instance>().finish(job::Departure::finalized);
    report_recording();
    initialisations = 0;
    delete current_instance.exchange(nullptr);
    if (std::exchange(owns_bootstrap, false)) delete joined.exchange(nullptr);
}

template <typename Work>
void run_as(const char* routine, Work work) noexcept {
    current_routine = routine;
    try {
        work();
    } catch (const std::exception& error) {
        fail(error);
    }
}

}  // namespace

void refuse_uninitialised() {
    if (is_forked_child)
        throw Error("called in a process that a PE forked; only the PE itself may");
    const bool has_run = last_pe >= 0;
    throw Error("called {} {}; call {} first", has_run ? "after the last" : "before",
                has_run ? interface.finalize : interface.init, interface.init);
}

const job::Job* job_if_running() {
    const Instance* const current = current_instance;
    return current == nullptr ? nullptr : current->running_job();
}

void watch_forks() {
    [[maybe_unused]] static const int once =
        ::pthread_atfork(nullptr, nullptr, after_fork_in_child);
}

void initialise(const std::function<void()>& first, const std::function<void()>& nested) {
    if (is_forked_child) refuse_uninitialised();
    watch_forks();
    const std::scoped_lock lock(setup_mutex);
    initialisations == 0 ? first() : nested();
    ++initialisations;
}

void start(job::Bootstrap& place, const MakeInstance& make) {
    joined = &place;
    const Settings settings = Settings::read(environ);
    if (place.pe() == 0) {
        for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    }
    const bool recording = start_recording(settings, place.pe());
    std::unique_ptr<Instance> made = make(place, settings);
    checking = made->running_job()->checks();
    observing = recording || made->running_job()->memory().guard() != nullptr;
    last_pe = place.pe();
    last_pes = place.pes();
    current_instance = made.release();
}

void start(std::unique_ptr<job::Bootstrap> place, const MakeInstance& make) {
    owns_bootstrap = true;
    start(*place.release(), make);
}

void finalize(const std::function<void()>& nested) {
    if (is_exiting() || is_forked_child) return;
    const std::scoped_lock lock(setup_mutex);
    if (initialisations == 0 && last_pe >= 0) return;
    if (initialisations <= 1) {
        stop();
        return;
    }
    --initialisations;
    if (nested) nested();
}

void finalize_all(const char* routine) noexcept {
    run_as(routine, [] {
        const std::scoped_lock lock(setup_mutex);
        if (current_instance != nullptr) stop();
    });
}

void exit_unfinalized(const char* routine, int status) noexcept {
    Instance* const current = current_instance;
    if (current == nullptr || is_exiting()) return;
    Call::enter_library();
    run_as(routine, [&] { current->on_exit(status); });
    report_recording();
    Call::leave_library();
}

}  // namespace farside::lifecycle
