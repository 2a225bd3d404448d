// Contexts, their sessions, and the ordering of their operations.

#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

// Null for SHMEM_CTX_INVALID, which these routines accept.
Context* context_of(shmem_ctx_t ctx) {
    Handles& handles = library().handles;
    return ctx == SHMEM_CTX_INVALID ? nullptr : &handles.context(ctx);
}

int create(shmem_team_t team, long options, shmem_ctx_t* ctx) {
    Handles& handles = library().handles;
    *required(ctx, "ctx") = SHMEM_CTX_INVALID;
    constexpr long known = SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE;
    if (team == SHMEM_TEAM_INVALID || (options & ~known) != 0) return failed;
    *ctx = handles.add_context(team);
    return 0;
}

void destroy(shmem_ctx_t ctx) {
    if (ctx == SHMEM_CTX_DEFAULT) {
        throw Error(
            "SHMEM_CTX_DEFAULT is predefined; destroy only contexts that the program created");
    }
    if (Context* context = context_of(ctx)) library().handles.destroy(*context);
}

int get_team(shmem_ctx_t ctx, shmem_team_t* team) {
    const Context* context = context_of(ctx);
    *required(team, "team") = context == nullptr ? SHMEM_TEAM_INVALID : context->team;
    return context == nullptr ? failed : 0;
}

void set_session(shmem_ctx_t ctx, bool batches) {
    if (Context* context = context_of(ctx)) context->channel.set_session(batches);
}

void fence(shmem_ctx_t ctx) {
    Context* const context = context_of(ctx);
    if (context == nullptr) return;
    if (context->sources) context->sources->on_fence();
    context->channel.fence();
    if (context->detector == nullptr) return;
    context->channel.flush();  // the detector sends short writes another way
    context->detector->on_fence(context->number);
}

void quiet(shmem_ctx_t ctx) {
    if (Context* context = context_of(ctx)) context->quiet();
}

void pe_quiet(shmem_ctx_t ctx, const int* pes, std::size_t count) {
    Context* context = context_of(ctx);
    if (context == nullptr || count == 0) return;
    for (const int pe : std::span(required(pes, "target_pes"), count)) context->world_pe(pe);
    context->complete();
    if (context->detector == nullptr) return;
    std::vector<int> targets(count);
    std::ranges::transform(pes, pes + count, targets.begin(),
                           [&](int pe) { return context->world_pe(pe); });
    context->detector->on_quiet(context->number, targets);
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;

ROUTINE(int, _ctx_create, (long options, shmem_ctx_t* ctx), create(SHMEM_TEAM_WORLD, options, ctx))
ROUTINE(int, _team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t* ctx),
        create(team, options, ctx))
ROUTINE(void, _ctx_destroy, (shmem_ctx_t ctx), destroy(ctx))
ROUTINE(int, _ctx_get_team, (shmem_ctx_t ctx, shmem_team_t* team), get_team(ctx, team))

ROUTINE(void, _ctx_session_start,
        (shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t* /*config*/,
         long /*config_mask*/),
        (options & SHMEM_CTX_SESSION_BATCH) != 0 ? set_session(ctx, true) : void(context_of(ctx)))
ROUTINE(void, _ctx_session_stop, (shmem_ctx_t ctx), set_session(ctx, false))

ROUTINE(void, _fence, (), fence(SHMEM_CTX_DEFAULT))
ROUTINE(void, _ctx_fence, (shmem_ctx_t ctx), fence(ctx))
ROUTINE(void, _quiet, (), quiet(SHMEM_CTX_DEFAULT))
ROUTINE(void, _ctx_quiet, (shmem_ctx_t ctx), quiet(ctx))
CTX_ROUTINE(void, _pe_quiet, (const int* target_pes, size_t npes), pe_quiet(ctx, target_pes, npes))
