// Gives a forked child its own globals, and takes the job away from it.
//
// An allocator that is linked statically keeps its state in the globals, and locks it in fork
// handlers. So the globals must be copied after every other handler has prepared, and be replaced
// before any runs in the child. Our handlers must therefore be the first to be registered, and must
// not allocate or free.

#include "shmem/fork.hpp"

#include <mutex>

#include "shmem/active_sets.hpp"
#include "shmem/first_fork_handlers.h"
#include "shmem/library.hpp"
#include "shmem/window.hpp"

namespace farside::shmem {
namespace {

std::mutex fork_mutex;
job::Globals* protected_globals = nullptr;
// A forked child can neither use nor destroy it. Leak checkers should know that it is not lost.
const Library* volatile parents_library = nullptr;

void before_fork() {
    fork_mutex.lock();
    protected_globals->before_fork();
}

void after_fork_in_parent() {
    protected_globals->after_fork_in_parent();
    fork_mutex.unlock();
}

void after_fork_in_child() {
    protected_globals->after_fork_in_child();
    fork_mutex.unlock();
    forget_job_in_child();
    close_window();
    forget_all_active_sets();
    if (Library* library = current_library.exchange(nullptr)) {
        library->job.memory().after_fork_in_child();
        parents_library = library;
    }
}

}  // namespace

void protect_from_forks(job::Globals& globals) {
    protected_globals = &globals;
    static constexpr farside_fork_handlers handlers{before_fork, after_fork_in_parent,
                                                    after_fork_in_child};
    farside_set_first_fork_handlers(&handlers);
}

}  // namespace farside::shmem
