#include "shmem/process.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/window.hpp"

namespace farside::shmem {
namespace {

std::mutex fork_mutex;
// A forked child can neither use nor destroy it. Leak checkers should know that we have not lost
// it.
const Library* volatile parents_library = nullptr;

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
    forget_job_in_child();
    close_window();
    forget_all_active_sets();
    if (Library* library = current_library.exchange(nullptr)) {
        library->job.memory().after_fork_in_child();
        parents_library = library;
    }
}

// A library that dlopen loads is not yet among the program's own while its constructors run.
bool loaded_with_the_program() {
    const std::unique_ptr<void, int (*)(void*)> program(::dlopen(nullptr, RTLD_LAZY), ::dlclose);
    return ::dlsym(program.get(), "farside_shmem_window_v1") != nullptr;
}

// Usually runs before main. Our fork handlers are then the innermost, so the program's own see
// settled globals, and no thread of the program's can write to its globals while they move.
[[gnu::constructor]] void prepare_process() {
    try {
        job::Globals& program_globals = globals();
        ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
        if (!prepare_for_launcher()) return;
        const std::optional<job::Invitation>& invited = invitation();
        if ((!invited || invited->pes() > 1) && loaded_with_the_program()) program_globals.share();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): shmem_init tries again, and reports
    }
}

}  // namespace

job::Bootstrap& bootstrap() {
    if (is_forked_child) refuse_uninitialised();
    job::Bootstrap& place = launchers_job();
    front::joined = &place;
    return place;
}

job::Globals& globals() {
    static auto* const instance = new job::Globals(os::ProgramImage::of_this_process());
    return *instance;
}

}  // namespace farside::shmem

namespace farside::front {

const job::Bootstrap* try_to_join() noexcept {
    try {
        return joining_is_collective() ? joined.load() : &shmem::bootstrap();
    } catch (const std::exception&) {
        return nullptr;
    }
}

const job::Job* job_if_running() {
    const shmem::Library* const current = shmem::current_library;
    return current == nullptr ? nullptr : &current->job;
}

}  // namespace farside::front
