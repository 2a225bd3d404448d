#include "shmem/process.hpp"

#include <pthread.h>
#include <stdio_ext.h>

#include <atomic>
#include <cstdio>
#include <mutex>

#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/window.hpp"

namespace farside::shmem {
namespace {

std::atomic<const job::Bootstrap*> joined = nullptr;
bool forked_child = false;
std::mutex fork_mutex;

void before_fork() {
    fork_mutex.lock();
    globals().before_fork();
}

void after_fork_in_parent() {
    globals().after_fork_in_parent();
    fork_mutex.unlock();
}

void after_fork_in_child() {
    globals().after_fork_in_child();
    fork_mutex.unlock();
    if (joined.exchange(nullptr) != nullptr) forked_child = true;
    close_window();
    forget_all_active_sets();
    if (Library* library = current_library.exchange(nullptr)) {
        library->job.memory().after_fork_in_child();
    }
}

// Runs before main. Our fork handlers are then the innermost, so the program's own see settled
// globals, and no thread of the program's can write to its globals while they move.
[[gnu::constructor]] void prepare_process() {
    try {
        job::Globals& program_globals = globals();
        ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
        if (!job::Bootstrap::launched()) return;
        // Output goes to a pipe, which would hold it back, and lose it in a crash.
        if (::__fbufsize(stdout) == 0) std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
        program_globals.share();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): shmem_init tries again, and reports
    }
}

}  // namespace

const job::Bootstrap& bootstrap() {
    if (forked_child) refuse_uninitialised();
    static const auto* const instance = joined = new job::Bootstrap;
    return *instance;
}

const job::Bootstrap* bootstrap_if_joined() { return joined; }

job::Globals& globals() {
    static auto* const instance = new job::Globals;
    return *instance;
}

bool is_forked_child() { return forked_child; }

}  // namespace farside::shmem
