#include "job/lifecycle/launcher.hpp"

#include <stdio_ext.h>

#include <cstdio>

namespace farside::lifecycle {
namespace {

std::unique_ptr<job::Bootstrap> join_launcher() {
    if (!joining_is_collective()) return job::join_oshrun(invitation());
    job::Invitation::claim_without_oshrun();
    return job::join_cluster(job::ProcessManager::connect());
}

}  // namespace

const std::optional<job::Invitation>& invitation() {
    static const auto* const instance = new std::optional(job::Invitation::claim());
    return *instance;
}

bool joining_is_collective() {
    static const bool collective = !job::Invitation::inherited() && job::ProcessManager::offered();
    return collective;
}

bool prepare_for_launcher() {
    if (!invitation() && !joining_is_collective()) return false;
    // Output goes to a pipe, which would hold it back, and lose it in a crash.
    if (::__fbufsize(stdout) == 0) std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    return true;
}

job::Bootstrap& launchers_job() {
    static auto* const instance = join_launcher().release();
    return *instance;
}

}  // namespace farside::lifecycle
