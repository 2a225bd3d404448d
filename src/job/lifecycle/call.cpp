#include "job/lifecycle/call.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "job/lifecycle/instance.hpp"
#include "observe/recorder.hpp"
#include "os/memory/memory_checker.hpp"
#include "os/program/source_line.hpp"

namespace farside::lifecycle {
namespace {

struct Observed {
    const void* caller = nullptr;  // null between calls
    Clock::time_point start;
    int pe = -1;
    std::size_t bytes = 0;
};
constinit thread_local Observed observed;

// It outlasts finalization, so that a program that initialises again has one trace.
std::atomic<Recorder*> recorder = nullptr;

}  // namespace

void Call::enter_library() {
    if (const auto* const program = instrumentation.load()) program->enter_library();
    os::memory_checker::mute_thread();
}

void Call::leave_library() {
    os::memory_checker::unmute_thread();
    if (const auto* const program = instrumentation.load()) program->leave_library();
}

void Call::begin(const void* caller) noexcept {
    enter_library();
    observed = {caller, recorder == nullptr ? Clock::time_point() : Clock::now()};
}

void Call::add_traffic(int pe, std::size_t bytes) noexcept {
    observed.pe = pe;
    observed.bytes += bytes;
}

void Call::end() noexcept {  // NOLINT(*-exception-escape): only if out of memory
    const Observed call = std::exchange(observed, {});
    const job::Job* const current = job_if_running();
    if (recorder != nullptr && call.caller != nullptr && current != nullptr) {
        const Clock::time_point now = Clock::now();
        recorder.load()->record(
            {current_routine, call.pe < 0 ? "" : "PE " + std::to_string(call.pe),
             call.pe >= 0 && current->memory().is_mapped(call.pe), call.bytes, call.start, now});
    }
    leave_library();
}

const void* Call::caller() { return observed.caller; }

std::string Call::site_of(const void* caller) {
    if (caller == nullptr) return "the program's exit";
    static auto* const known = new std::map<const void*, std::string>;
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    std::string& site = (*known)[caller];
    if (site.empty()) site = os::source_line_of_call(caller, "farside/shmem/");
    return site;
}

bool start_recording(const Settings& settings, int pe) {
    if (recorder == nullptr && Recorder::is_wanted(settings))
        recorder = new Recorder(settings, "PE", pe);
    return recorder != nullptr;
}

void report_recording() {
    if (recorder != nullptr && !is_forked_child) recorder.load()->report();
}

}  // namespace farside::lifecycle
