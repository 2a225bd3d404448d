#include "job/races/advice.hpp"

#include <fmt/format.h>

namespace farside::job::races {
namespace {

// `first` was issued before `second`, and has not ended.
std::string_view advise_completion(const Access& first, const Access& second) {
    if (first.kind == Kind::buffer) {
        return "complete the non-blocking call with shmem_quiet, or shmem_ctx_quiet on its "
               "context, before its buffer is used";
    }
    if (first.thread.pe != second.thread.pe) {
        return "complete the first with shmem_quiet, or shmem_ctx_quiet on its context, before "
               "its PE synchronises with the other; a barrier completes only the default context, "
               "and a sync, a collective or a signal completes nothing";
    }
    if (first.is_delivery() && second.is_delivery() && first.context == second.context)
        return "call shmem_fence or shmem_quiet between them, or the form for their context";
    return "complete the first with shmem_quiet, or shmem_ctx_quiet on its context, before the "
           "second; a fence orders only puts and atomics, within one context";
}

}  // namespace

std::string describe(const Access& access, const SiteText& site) {
    const std::string who =
        access.thread.number == 0
            ? fmt::format("PE {}", access.thread.pe)
            : fmt::format("PE {}, thread {}", access.thread.pe, access.thread.number);
    std::string what = site.routine;
    if (access.kind == Kind::program) what = access.writes() ? "a store" : "a load";
    if (access.kind == Kind::cpu_atomic) what = "a C or C++ atomic";
    return fmt::format("{}: {} at {} {} it", who, what, site.line,
                       access.writes() ? "writes" : "reads");
}

std::string_view advise(const Access& earlier, const Access& later) {
    if (earlier.kind == Kind::atomic && later.kind == Kind::atomic) {
        return earlier.type.in_shared_domain == later.type.in_shared_domain
                   ? "use one type for all atomics on a variable, or a barrier between the two"
                   : "use contexts whose teams descend from the same predefined team, or a "
                     "barrier between the two";
    }
    if (!earlier.ends_at_return && earlier.was_issued_before(later))
        return advise_completion(earlier, later);
    if (earlier.thread.pe == later.thread.pe)
        return "have one thread finish its access, with a quiet if that is still under way, "
               "before the two threads synchronise";
    if (earlier.kind == Kind::atomic || later.kind == Kind::atomic) {
        return "put a barrier between them, or make both atomic; to poll a variable, use "
               "shmem_wait_until, shmem_test or an atomic fetch";
    }
    return "put a barrier between them, hold one lock around both, or have the second wait for a "
           "signal that follows the first and a fence";
}

}  // namespace farside::job::races
