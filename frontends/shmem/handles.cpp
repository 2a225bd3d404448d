#include "shmem/handles.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "shmem/handle_pool.hpp"

namespace farside::shmem {
namespace {

void retire(Context& context) {
    if (context.detector != nullptr) context.detector->remove_context(context.number);
    HandlePool<Context>::instance().give_back(context);
}

void retire(farside_shmem_team& team) {
    for (Context* context : team.contexts) retire(*context);
    if (team.owned) HandlePool<farside_shmem_team>::instance().give_back(team);
}

}  // namespace

void Context::refuse_pe(int pe) const {
    throw Error("PE {} is out of range; {} has PEs 0 to {}", pe,
                team == SHMEM_TEAM_WORLD ? "the job" : "the context's team", pes - 1);
}

// Instrumentation sees the very store that changes a source, so it needs no SourceWatch.
Context Handles::context_on(shmem_team_t team, job::PeRange pes) const {
    const bool watches = job_.checks() && lifecycle::instrumentation == nullptr;
    return {{static_cast<unsigned>(pes.size), pes.first, pes.stride},
            job_.new_channel(),
            team,
            watches ? std::make_unique<SourceWatch>() : nullptr,
            detector_};
}

Handles::Handles(job::Job& job, races::Detector* detector)
    : job_(job),
      detector_(detector),
      default_context_(context_on(SHMEM_TEAM_WORLD, job.world().pes())),
      teams_{&world_, &shared_} {
    world_.members = &job.world();
    shared_.members = &job.host_team();
    shared_.in_shared_domain = true;
}

Handles::~Handles() {
    for (farside_shmem_team* team : teams_) retire(*team);
}

shmem_ctx_t Handles::add_context(shmem_team_t team_handle) {
    farside_shmem_team& owner = team(team_handle);
    Context& context = HandlePool<Context>::instance().take();
    context = context_on(team_handle, owner.members->pes());
    context.in_shared_domain = owner.in_shared_domain;
    if (detector_ != nullptr) context.number = detector_->add_context();
    const std::scoped_lock lock(mutex_);
    owner.contexts.insert(&context);
    return &context;
}

shmem_team_t Handles::add_team(shmem_team_t parent, std::unique_ptr<job::Team> members,
                               shmem_team_config_t config) {
    farside_shmem_team& team = HandlePool<farside_shmem_team>::instance().take();
    team.members = members.get();
    team.owned = std::move(members);
    team.config = config;
    team.in_shared_domain = this->team(parent).in_shared_domain;
    const std::scoped_lock lock(mutex_);
    teams_.insert(&team);
    return &team;
}

void Handles::destroy(Context& context) {
    const std::scoped_lock lock(mutex_);
    context.quiet();
    team(context.team).contexts.erase(&context);
    retire(context);
}

void Handles::destroy(farside_shmem_team& team) {
    const std::scoped_lock lock(mutex_);
    for (Context* context : team.contexts) context->quiet();
    teams_.erase(&team);
    retire(team);
}

void Handles::flush_all() {
    const std::scoped_lock lock(mutex_);
    default_context_.quiet();
    for (farside_shmem_team* team : teams_) {
        for (Context* context : team->contexts) context->quiet();
    }
}

void Handles::refuse(shmem_ctx_t handle) {
    if (handle == SHMEM_CTX_INVALID) {
        throw Error("the context is SHMEM_CTX_INVALID; check that creating it succeeded");
    }
    throw Error("context {} has been destroyed; create another", fmt::ptr(handle));
}

void Handles::refuse(shmem_team_t handle) {
    if (handle == SHMEM_TEAM_INVALID) {
        throw Error("the team is SHMEM_TEAM_INVALID; only a team's members may make this call");
    }
    throw Error("team {} has been destroyed; create another", fmt::ptr(handle));
}

}  // namespace farside::shmem
