#include "shmem/process.hpp"

#include <dlfcn.h>

#include <memory>

#include "job/lifecycle/forked_globals.hpp"

namespace farside::shmem {
namespace {

// A library that dlopen loads is not yet among the program's own while its constructors run.
bool loaded_with_the_program() {
    const std::unique_ptr<void, int (*)(void*)> program(::dlopen(nullptr, RTLD_LAZY), ::dlclose);
    return ::dlsym(program.get(), "farside_shmem_window_v1") != nullptr;
}

// Usually runs before main, when no thread of the program's can write to the globals as they move.
[[gnu::constructor]] void prepare_process() {
    try {
        job::Globals& program_globals = globals();
        protect_from_forks(program_globals);
        watch_forks();
        if (!prepare_for_launcher()) return;
        const std::optional<job::Invitation>& invited = invitation();
        if ((!invited || invited->pes() > 1) && loaded_with_the_program()) program_globals.share();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): shmem_init tries again, and reports
    }
}

const job::Bootstrap* join_alone() { return joining_is_collective() ? nullptr : &launchers_job(); }

}  // namespace

job::Globals& globals() {
    static auto* const instance = new job::Globals(os::ProgramImage::of_this_process());
    return *instance;
}

}  // namespace farside::shmem

const farside::lifecycle::Interface farside::lifecycle::interface{"shmem_init", "shmem_finalize",
                                                                  farside::shmem::join_alone};
