#pragma once

#include <farside/shmem/window.h>

#include <memory>
#include <mutex>
#include <unordered_set>

#include "job/job.hpp"
#include "shmem/races.hpp"
#include "shmem/source_watch.hpp"

namespace farside::shmem {

struct Context : farside_shmem_context {
    job::Channel channel;
    shmem_team_t team = nullptr;
    std::unique_ptr<SourceWatch> sources;  // null without FARSIDE_CHECK
    races::Detector* detector = nullptr;   // null unless races are looked for
    std::uint16_t number = 0;              // the detector's
    bool in_shared_domain = false;

    void complete() {
        if (sources) sources->on_quiet();
        channel.flush();
    }
    void quiet() {
        complete();
        if (detector != nullptr) detector->on_quiet(number);
    }
    races::Operation operation(job::Blocking blocking) {
        return {this_site(), channel, number, in_shared_domain, blocking};
    }

    // Throws if `pe` is not in the context's team.
    int world_pe(int pe) const {
        if (static_cast<unsigned>(pe) >= pes) refuse_pe(pe);
        return first_pe + (pe * pe_stride);
    }
    [[noreturn]] void refuse_pe(int pe) const;
};

}  // namespace farside::shmem

struct farside_shmem_team {
    farside::job::Team* members = nullptr;  // null once destroyed
    std::unique_ptr<farside::job::Team> owned;
    shmem_team_config_t config{};
    bool in_shared_domain = false;  // it is SHMEM_TEAM_SHARED, or descends from it
    std::unordered_set<farside::shmem::Context*> contexts;
};

namespace farside::shmem {

// The program's teams and contexts. Looking one up throws if the handle is invalid or stale.
class Handles {
  public:
    Handles(job::Job& job, races::Detector* detector);
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;
    ~Handles();

    Context& context(shmem_ctx_t handle) {
        if (handle == SHMEM_CTX_DEFAULT) return default_context_;
        if (handle == SHMEM_CTX_INVALID || handle->pes == 0) refuse(handle);
        return static_cast<Context&>(*handle);
    }
    farside_shmem_team& team(shmem_team_t handle) {
        if (handle == SHMEM_TEAM_WORLD) return world_;
        if (handle == SHMEM_TEAM_SHARED) return shared_;
        if (handle == SHMEM_TEAM_INVALID || handle->members == nullptr) refuse(handle);
        return *handle;
    }

    shmem_ctx_t add_context(shmem_team_t team_handle);
    shmem_team_t add_team(shmem_team_t parent, std::unique_ptr<job::Team> members,
                          shmem_team_config_t config);

    // These complete the operations of the contexts that they destroy.
    void destroy(Context& context);
    void destroy(farside_shmem_team& team);
    void flush_all();

  private:
    [[noreturn]] static void refuse(shmem_ctx_t handle);
    [[noreturn]] static void refuse(shmem_team_t handle);

    Context context_on(shmem_team_t team, job::PeRange pes) const;

    const job::Job& job_;
    races::Detector* detector_;
    Context default_context_;
    farside_shmem_team world_;
    farside_shmem_team shared_;
    std::mutex mutex_;
    std::unordered_set<farside_shmem_team*> teams_;  // the predefined two included
};

}  // namespace farside::shmem
