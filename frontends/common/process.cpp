#include "common/process.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "common/call.hpp"

namespace farside::front {

void forget_job_in_child() {
    if (joined.exchange(nullptr) != nullptr) is_forked_child = true;
    observing = checking = false;
}

Settings read_settings(int pe) {
    Settings settings = Settings::read(environ);
    if (pe != 0) return settings;
    for (const std::string& warning : settings.warnings) log("warning: {}", warning);
    return settings;
}

void refuse_uninitialised(bool has_run, const char* init, const char* finalize) {
    if (is_forked_child)
        throw Error("called in a process that a PE forked; only the PE itself may");
    throw Error("called {} {}; call {} first", has_run ? "after the last" : "before",
                has_run ? finalize : init, init);
}

}  // namespace farside::front
