#include "cxx/recording.hpp"

#include <unistd.h>

#include <mutex>

namespace farside::detail {
namespace {

pid_t recording_process = 0;

[[gnu::destructor]] void report_at_exit() {
    if (recorder != nullptr && recording_process == ::getpid()) recorder.load()->report();
}

}  // namespace

void start_recording(const Settings& settings) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (recorder != nullptr || !Recorder::is_wanted(settings)) return;
    recording_process = ::getpid();
    recorder = new Recorder(settings, "process", recording_process);
}

}  // namespace farside::detail
