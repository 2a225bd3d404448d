#include "shmem/races.hpp"

#include <dlfcn.h>

#include "base/bytes.hpp"
#include "base/log.hpp"
#include "job/lifecycle/ending.hpp"

namespace farside::shmem {
namespace {

using lifecycle::instrumentation;

std::atomic<std::uint64_t> races_reported = 0;

}  // namespace

bool find_instrumentation() {
    instrumentation = static_cast<const races::Instrumentation*>(
        ::dlsym(RTLD_DEFAULT, races::Instrumentation::symbol));
    return instrumentation != nullptr;
}

std::unique_ptr<races::Detector> start_detector(job::Job& job, const Settings& settings) {
    // Accesses of threads whose synchronisation is unseen would raise false alarms.
    if (instrumentation != nullptr && ::dlsym(RTLD_DEFAULT, "__kmpc_fork_call") != nullptr) {
        if (job.pe() == 0) {
            log("warning: races with loads and stores are not looked for, since the program uses "
                "LLVM's or Intel's OpenMP; compile it with GCC");
        }
        instrumentation = nullptr;
    }
    auto detector = std::make_unique<races::Detector>(job, settings.race_memory.value_or(512 * MiB),
                                                      instrumentation, lifecycle::Call::site_of);
    if (instrumentation != nullptr) instrumentation.load()->attach(detector.get(), lifecycle::fail);
    return detector;
}

void detach_instrumentation() {
    if (instrumentation != nullptr) instrumentation.load()->attach(nullptr, nullptr);
}

void finish_with_detector(job::Job& job, races::Detector& detector, job::Departure how) {
    detach_instrumentation();
    detector.flush();
    job.finish(how, [&] { detector.reporter().drain(job.pe()); });
    if (job.pe() == 0) races_reported += detector.reporter().drain(0);
}

void report_races_now(races::Detector& detector) noexcept {
    try {
        lifecycle::Call::enter_library();
        detector.flush();
        races_reported += detector.reporter().drain_all();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): another PE has ended the job first
    }
}

int status_after_races(int status) {
    const std::uint64_t count = races_reported.exchange(0);
    if (count == 0) return status;
    log("found {} data race{}", count, count == 1 ? "" : "s");
    return status == 0 ? status_for_races : status;
}

}  // namespace farside::shmem
