// Gives a forked child its own globals, and takes the job away from it.
//
// An allocator that is linked statically keeps its state in the globals, and locks it in fork
// handlers. So the globals must be copied after every other handler has prepared, and be replaced
// before any runs in the child. Our handlers must therefore be the first to be registered, and must
// not allocate or free.

#include "shmem/fork.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/window.hpp"

// A sanitizer registers its own handlers before it is ready to check anything.
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace farside::shmem {
namespace {

std::mutex fork_mutex;
job::Globals* protected_globals = nullptr;
bool has_registered = false;
// A forked child can neither use nor destroy it. Leak checkers should know that it is not lost.
const Library* volatile parents_library = nullptr;

void before_fork() {
    fork_mutex.lock();
    if (protected_globals != nullptr) protected_globals->before_fork();
}

void after_fork_in_parent() {
    if (protected_globals != nullptr) protected_globals->after_fork_in_parent();
    fork_mutex.unlock();
}

void after_fork_in_child() {
    if (protected_globals != nullptr) protected_globals->after_fork_in_child();
    fork_mutex.unlock();
    forget_job_in_child();
    close_window();
    forget_all_active_sets();
    if (Library* library = current_library.exchange(nullptr)) {
        library->job.memory().after_fork_in_child();
        parents_library = library;
    }
}

UNCHECKED void register_handlers() {
    if (!__atomic_exchange_n(&has_registered, true, __ATOMIC_RELAXED))
        ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

void protect_from_forks(job::Globals& globals) {
    protected_globals = &globals;
    register_handlers();
}

}  // namespace farside::shmem

// What pthread_atfork calls. An allocator registers at its first use, before our constructor runs.
// NOLINTNEXTLINE(*-reserved-identifier)
extern "C" [[gnu::visibility("default")]] UNCHECKED int __register_atfork(void (*prepare)(),
                                                                          void (*parent)(),
                                                                          void (*child)(),
                                                                          void* library) {
    farside::shmem::register_handlers();
    return reinterpret_cast<decltype(&__register_atfork)>(::dlsym(RTLD_NEXT, "__register_atfork"))(
        prepare, parent, child, library);
}
