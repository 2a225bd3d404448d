#pragma once

#include <atomic>
#include <cstddef>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "job/job.hpp"
#include "job/lifecycle/call.hpp"
#include "job/lifecycle/ending.hpp"
#include "job/lifecycle/required.hpp"
#include "shmem/checks.hpp"
#include "shmem/handles.hpp"

namespace farside::shmem {

// After shmem_global_exit, destructors still free blocks and teams. Nobody would come to meet them.
inline void sync_unless_exiting(job::Team& team) {
    if (!is_exiting()) team.sync();
}

// Everything between the first shmem_init and the last shmem_finalize.
struct Library final : Instance {
    Library(job::Bootstrap& bootstrap, job::Globals& globals, const Settings& settings,
            const job::FrontEnd& front_end, bool concurrent)
        : job(bootstrap, globals, settings, front_end, concurrent),
          detector(job.finds_races() ? start_detector(job, settings) : nullptr),
          handles(job, detector.get()),
          concurrent_collectives(job.any_pe_is_concurrent()) {}

    job::Job job;
    std::unique_ptr<races::Detector> detector;  // null unless races are looked for
    Handles handles;
    bool concurrent_collectives;  // on any PE

    const job::Job* running_job() const override { return &job; }
    void finish(job::Departure how) override;
    void on_exit(int status) override;
    void on_fork() noexcept override;

    Context& default_context() { return handles.context(SHMEM_CTX_DEFAULT); }
    void sync(job::Team& team) const {
        if (detector && !is_exiting()) detector->before_collective(team, {this_site()});
        sync_unless_exiting(team);
    }
    void barrier(job::Team& team) {
        default_context().quiet();
        if (detector) detector->on_barrier();
        sync(team);
    }
    void barrier_all() { barrier(job.world()); }
};

inline std::atomic<int> thread_level = SHMEM_THREAD_SINGLE;

inline Library& library() { return instance<Library>(); }

// Null unless races are looked for.
inline races::Detector* race_detector() {
    return is_checking() ? library().detector.get() : nullptr;
}

// The checked arguments of a one-sided routine.
class Target {
  public:
    Target(shmem_ctx_t ctx, int pe) : Target(library(), ctx, pe) {}

    job::Channel& channel() const { return context_.channel; }
    // If there is one, it carries out the operation in the channel's place.
    races::Detector* detector() const { return context_.detector; }
    races::Operation operation(job::Blocking blocking) const {
        return context_.operation(blocking);
    }

    job::Place at(const void* address, std::size_t bytes, job::Access access) const {
        return memory_.on(pe_, memory_.locate(address, bytes, access));
    }
    job::Place at(const void* first, const Strides& strides, std::ptrdiff_t stride,
                  job::Access access) const {
        return memory_.on(
            pe_, memory_.locate(first, strides.blocks, strides.block_bytes, stride, access));
    }

    // For calls that are observed.
    void note(std::size_t bytes) const { Call::note(pe_, bytes); }
    void watch_source(const void* source, std::size_t bytes, bool signals) const {
        if (context_.sources && source != nullptr) context_.sources->add(source, bytes, signals);
    }

  private:
    Target(Library& library, shmem_ctx_t ctx, int pe)
        : memory_(library.job.memory()),
          context_(library.handles.context(ctx)),
          pe_(context_.world_pe(pe)) {}

    const job::SymmetricMemory& memory_;
    Context& context_;
    int pe_;
};

// What the routines that can report a failure return.
inline constexpr int failed = -1;

}  // namespace farside::shmem
