// Making, querying and destroying teams.

#include <utility>

#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

// Null for SHMEM_TEAM_INVALID, which these routines accept.
job::Team* members_of(shmem_team_t team) {
    Handles& handles = library().handles;
    return team == SHMEM_TEAM_INVALID ? nullptr : handles.team(team).members;
}

int my_pe(shmem_team_t team) {
    const job::Team* members = members_of(team);
    return members == nullptr ? -1 : members->rank();
}

int n_pes(shmem_team_t team) {
    const job::Team* members = members_of(team);
    return members == nullptr ? -1 : members->size();
}

int translate_pe(shmem_team_t source_team, int pe, shmem_team_t dest_team) {
    const job::Team* source = members_of(source_team);
    const job::Team* dest = members_of(dest_team);
    if (source == nullptr || dest == nullptr) return -1;
    return source->pes().translate(pe, dest->pes()).value_or(-1);
}

int get_config(shmem_team_t team, long mask, shmem_team_config_t* config) {
    if (members_of(team) == nullptr) return failed;
    if ((mask & SHMEM_TEAM_NUM_CONTEXTS) != 0) {
        required(config, "config")->num_contexts = library().handles.team(team).config.num_contexts;
    }
    return 0;
}

int split(shmem_team_t parent_team, job::PeRange ranks, const shmem_team_config_t* config,
          long mask, shmem_team_t* new_team) {
    job::Team* parent = members_of(parent_team);
    *required(new_team, "new_team") = SHMEM_TEAM_INVALID;
    if (parent == nullptr || !ranks.fits_in(parent->size())) return failed;
    shmem_team_config_t wanted{};
    if ((mask & SHMEM_TEAM_NUM_CONTEXTS) != 0)
        wanted.num_contexts = required(config, "config")->num_contexts;

    job::Team::Split made = parent->split(ranks);
    if (!made.succeeded) return failed;
    if (made.team)
        *new_team = library().handles.add_team(parent_team, std::move(made.team), wanted);
    return 0;
}

int split_strided(shmem_team_t parent_team, job::PeRange ranks, const shmem_team_config_t* config,
                  long mask, shmem_team_t* new_team) {
    if (job::Team* parent = members_of(parent_team))
        check_collective(*parent, "start={}, stride={}, size={}", ranks.first, ranks.stride,
                         ranks.size);
    return split(parent_team, ranks, config, mask, new_team);
}

void destroy(shmem_team_t team) {
    job::Team* members = members_of(team);
    if (members == nullptr) return;
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED) {
        throw Error("{} is predefined; destroy only teams that a split made",
                    team == SHMEM_TEAM_WORLD ? "SHMEM_TEAM_WORLD" : "SHMEM_TEAM_SHARED");
    }
    check_collective(*members, "");
    // Slower members may still be reading our part of the last collective.
    sync_unless_exiting(*members);
    library().handles.destroy(*team);
}

struct Axis {
    const shmem_team_config_t* config;
    long mask;
    shmem_team_t* team;
};

int split_2d(shmem_team_t parent_team, int xrange, Axis x, Axis y) {
    job::Team* parent = members_of(parent_team);
    if (parent != nullptr) check_collective(*parent, "xrange={}", xrange);
    *required(x.team, "xaxis_team") = *required(y.team, "yaxis_team") = SHMEM_TEAM_INVALID;
    if (parent == nullptr || xrange < 1) return failed;
    const auto [my_row, my_column] =
        job::PeRange::row_and_column(parent->rank(), parent->size(), xrange);
    if (split(parent_team, my_row, x.config, x.mask, x.team) != 0) return failed;
    if (split(parent_team, my_column, y.config, y.mask, y.team) == 0) return 0;
    destroy(std::exchange(*x.team, SHMEM_TEAM_INVALID));
    return failed;
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;

ROUTINE(int, _team_my_pe, (shmem_team_t team), my_pe(team))
ROUTINE(int, _team_n_pes, (shmem_team_t team), n_pes(team))
ROUTINE(int, _team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team),
        translate_pe(src_team, src_pe, dest_team))
ROUTINE(int, _team_get_config, (shmem_team_t team, long config_mask, shmem_team_config_t* config),
        get_config(team, config_mask, config))
ROUTINE(int, _team_split_strided,
        (shmem_team_t parent_team, int start, int stride, int size,
         const shmem_team_config_t* config, long config_mask, shmem_team_t* new_team),
        split_strided(parent_team, {start, stride, size}, config, config_mask, new_team))
ROUTINE(int, _team_split_2d,
        (shmem_team_t parent_team, int xrange, const shmem_team_config_t* xaxis_config,
         long xaxis_mask, shmem_team_t* xaxis_team, const shmem_team_config_t* yaxis_config,
         long yaxis_mask, shmem_team_t* yaxis_team),
        split_2d(parent_team, xrange, {xaxis_config, xaxis_mask, xaxis_team},
                 {yaxis_config, yaxis_mask, yaxis_team}))
ROUTINE(void, _team_destroy, (shmem_team_t team), destroy(team))
