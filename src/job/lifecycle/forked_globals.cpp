// Gives a forked child its own globals.
//
// An allocator that is linked statically keeps its state in the globals, and locks it in fork
// handlers. So the globals must be copied after every other handler has prepared, and be replaced
// before any runs in the child. Our handlers must therefore be the first to be registered, and must
// not allocate or free.

#include "job/lifecycle/forked_globals.hpp"

#include <mutex>

#include "job/lifecycle/first_fork_handlers.h"

namespace farside::lifecycle {
namespace {

std::mutex fork_mutex;
job::Globals* protected_globals = nullptr;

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
}

}  // namespace

void protect_from_forks(job::Globals& globals) {
    protected_globals = &globals;
    static constexpr farside_fork_handlers handlers{before_fork, after_fork_in_parent,
                                                    after_fork_in_child};
    farside_set_first_fork_handlers(&handlers);
}

}  // namespace farside::lifecycle
