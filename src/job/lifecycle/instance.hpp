#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "job/job.hpp"

// How a library that runs a job is initialised and finalized, and what a fork or an exit does to
// it. OpenSHMEM, ARMCI and NVSHMEM each link their own copy of this state.
namespace farside::lifecycle {

// All that a front end keeps between its first initialisation and its last finalization.
class Instance {
  public:
    Instance() = default;
    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;
    virtual ~Instance() = default;

    // Null for a moment, if the job has to start again.
    virtual const job::Job* running_job() const = 0;
    // Collective. Completes this PE's operations, and leaves the job.
    virtual void finish(job::Departure how) = 0;
    // The process exits without having finalized.
    virtual void on_exit(int /*status*/) {}
    // This process is a forked child, which must not reach the job. It must not allocate.
    virtual void on_fork() noexcept {}
};

// Each front end defines this.
struct Interface {
    const char* init;  // the names of its routines, for errors
    const char* finalize;
    // Joins the job, if that needs no other PE, so that an early failure ends all of it. May be
    // null.
    const job::Bootstrap* (*join_alone)();
};
extern const Interface interface;

// It owns the instance. A smart pointer would destroy that at exit, under the program's feet.
inline std::atomic<Instance*> current_instance = nullptr;
// Null until this process has joined a job, and in a forked child.
inline std::atomic<const job::Bootstrap*> joined = nullptr;
// Whether a PE has forked this process, which is then not a PE itself.
inline bool is_forked_child = false;
// These outlive finalization, because many programs print them afterwards. -1 before the first run.
inline std::atomic<int> last_pe = -1;
inline std::atomic<int> last_pes = -1;

[[noreturn]] void refuse_uninitialised();

template <typename Library>
Library* instance_if_running() {
    return static_cast<Library*>(current_instance.load(std::memory_order_acquire));
}
template <typename Library>
Library& instance() {
    auto* const current = instance_if_running<Library>();
    if (current == nullptr) refuse_uninitialised();
    return *current;
}
const job::Job* job_if_running();

// Initialisations nest. The outermost calls `first`, which calls start(), and the others `nested`.
void initialise(const std::function<void()>& first, const std::function<void()>& nested);
// Reads the settings, starts any statistics or trace, and makes the instance.
using MakeInstance = std::function<std::unique_ptr<Instance>(job::Bootstrap&, const Settings&)>;
void start(job::Bootstrap& place, const MakeInstance& make);
// The same for a job that ends with the instance.
void start(std::unique_ptr<job::Bootstrap> place, const MakeInstance& make);

// The outermost finishes and destroys the instance, and the others call `nested`. Programs register
// their routine with atexit, so this does nothing once there is nothing left to do.
void finalize(const std::function<void()>& nested = nullptr);
// Finalizes however many initialisations are open, if any is. A failure ends the job.
void finalize_all(const char* routine) noexcept;

// Before the program's own fork handlers, if possible. Later calls do nothing.
void watch_forks();
// For an exit handler. Calls Instance::on_exit, unless the job is ending. A failure ends the job.
void exit_unfinalized(const char* routine, int status) noexcept;

}  // namespace farside::lifecycle
