#include "races/observer.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <utility>

namespace farside::instrumentation {
namespace {

std::shared_mutex attachment;
std::atomic<ProgramObserver*> current = nullptr;
void (*fail)(const std::exception&) = nullptr;

void attach(ProgramObserver* observer, void (*on_failure)(const std::exception&)) {
    const std::scoped_lock lock(attachment);
    current = observer;
    fail = on_failure;
}

// A child is no PE.
[[gnu::constructor]] void forget_observer_in_children() {
    ::pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
}

}  // namespace

void tell(const std::function<void(ProgramObserver&)>& event) {
    if (std::exchange(in_library, true)) return;
    const int programs_errno = errno;
    if (current == nullptr) {
        pass_on_accesses(nullptr);
    } else {
        const std::shared_lock lock(attachment);
        try {
            pass_on_accesses(current);
            if (event && current != nullptr) event(*current);
        } catch (const std::exception& error) {
            fail(error);
        }
    }
    errno = programs_errno;
    in_library = false;
}

void release(const void* object) {
    if (has_threads) tell([=](ProgramObserver& observer) { observer.on_release(object); });
}

void acquire(const void* object) {
    if (has_threads) tell([=](ProgramObserver& observer) { observer.on_acquire(object); });
}

void* find_next(const char* name) {
    const bool was_in_library = std::exchange(in_library, true);
    void* found = nullptr;
#ifdef __x86_64__
    // Before glibc 2.36, dlsym gave the oldest version, which has another layout.
    if (std::string_view(name).starts_with("pthread_cond_"))
        found = ::dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
    if (found == nullptr) found = ::dlsym(RTLD_NEXT, name);
    // A library that dlopen has loaded may have brought OpenMP with it.
    if (found == nullptr) found = ::dlsym(::dlopen("libgomp.so.1", RTLD_LAZY), name);
    in_library = was_in_library;
    return found;
}

EXPORTED const job::races::Instrumentation farside_races_instrumentation{
    .attach = attach,
    .enter_library =
        [] {
            tell(nullptr);
            in_library = true;
        },
    .leave_library = [] { in_library = false; },
    .thread_number = [] { return thread_number; },
    .has_threads = [] { return has_threads.load(); }};

}  // namespace farside::instrumentation
