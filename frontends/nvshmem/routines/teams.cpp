// The host's routines for teams.

#include <farside/nvshmem/host.h>

#include <utility>

#include "nvshmem/process.hpp"

namespace farside::nvshmem {
namespace {

constexpr int failed = 1;

int rank_in(nvshmem_team_t team) {
    Library& current = library();
    return team == NVSHMEM_TEAM_INVALID ? -1
                                        : current.pes_of(team).rank_of(current.pe()).value_or(-1);
}

int size_of(nvshmem_team_t team) {
    Library& current = library();
    return team == NVSHMEM_TEAM_INVALID ? -1 : current.pes_of(team).size;
}

int translate(nvshmem_team_t from, int rank, nvshmem_team_t to) {
    Library& current = library();
    if (from == NVSHMEM_TEAM_INVALID || to == NVSHMEM_TEAM_INVALID) return -1;
    return current.pes_of(from).translate(rank, current.pes_of(to)).value_or(-1);
}

int sync_team(nvshmem_team_t team, bool quiets) {
    Device& device = library().device();
    job::Team& members = *device.teams().at(team).members;
    if (quiets) device.quiet();
    members.sync();
    return NVSHMEMX_SUCCESS;
}

struct Wanted {
    const nvshmem_team_config_t* config;
    long mask;
    nvshmem_team_t* team;

    int contexts() const {
        return (mask & NVSHMEM_TEAM_NUM_CONTEXTS) != 0 ? required(config, "config")->num_contexts
                                                       : 0;
    }
    int deliver(std::optional<nvshmem_team_t> made) const {
        *team = made.value_or(NVSHMEM_TEAM_INVALID);
        return made ? NVSHMEMX_SUCCESS : failed;
    }
};

int split(nvshmem_team_t parent, job::PeRange ranks, Wanted wanted) {
    Teams& teams = library().device().teams();
    *required(wanted.team, "team") = NVSHMEM_TEAM_INVALID;
    if (!ranks.fits_in(size_of(parent))) return failed;
    return wanted.deliver(teams.split(parent, ranks, wanted.contexts()));
}

int join(int size, int rank, Wanted wanted) {
    Teams& teams = library().taken_device().teams();
    required(wanted.team, "team");
    if ((wanted.mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID) == 0)
        throw Error(
            "the mask lacks NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID; set it, and the configuration's "
            "uniqueid");
    return wanted.deliver(
        teams.join(required(wanted.config, "config")->uniqueid, size, rank, wanted.contexts()));
}

int get_id(nvshmemx_team_uniqueid_t* id) {
    *required(id, "id") = library().taken_device().teams().new_id();
    return NVSHMEMX_SUCCESS;
}

void destroy(nvshmem_team_t team) {
    if (team != NVSHMEM_TEAM_INVALID && !is_past_exit())
        library().taken_device().teams().destroy(team);
}

int split_2d(nvshmem_team_t parent, int xrange, Wanted x, Wanted y) {
    library().device();
    *required(x.team, "x_team") = *required(y.team, "y_team") = NVSHMEM_TEAM_INVALID;
    if (parent == NVSHMEM_TEAM_INVALID || xrange < 1) return failed;
    const auto [row, column] =
        job::PeRange::row_and_column(rank_in(parent), size_of(parent), xrange);
    if (split(parent, row, x) != 0) return failed;
    if (split(parent, column, y) == 0) return NVSHMEMX_SUCCESS;
    destroy(std::exchange(*x.team, NVSHMEM_TEAM_INVALID));
    return failed;
}

}  // namespace
}  // namespace farside::nvshmem

using namespace farside::nvshmem;

NVSHMEM_ROUTINE(int, nvshmem_team_split_strided,
                (nvshmem_team_t parent, int start, int stride, int size,
                 const nvshmem_team_config_t* config, long mask, nvshmem_team_t* team),
                split(parent, {start, stride, size}, {config, mask, team}))
NVSHMEM_ROUTINE(int, nvshmem_team_split_2d,
                (nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
                 long x_mask, nvshmem_team_t* x_team, const nvshmem_team_config_t* y_config,
                 long y_mask, nvshmem_team_t* y_team),
                split_2d(parent, xrange, {x_config, x_mask, x_team}, {y_config, y_mask, y_team}))
NVSHMEM_ROUTINE(void, nvshmem_team_get_config, (nvshmem_team_t team, nvshmem_team_config_t* config),
                void(required(config, "config")->num_contexts =
                         library().taken_device().teams().at(team).contexts))
NVSHMEM_ROUTINE(int, nvshmemx_team_get_uniqueid, (nvshmemx_team_uniqueid_t * id), get_id(id))
NVSHMEM_ROUTINE(int, nvshmemx_team_init,
                (nvshmem_team_t * team, nvshmem_team_config_t* config, long mask, int size,
                 int rank),
                join(size, rank, {config, mask, team}))
NVSHMEM_ROUTINE(void, nvshmem_team_destroy, (nvshmem_team_t team), destroy(team))

SERVICE(int, rank, (const char* routine, nvshmem_team_t team), rank_in(team))
SERVICE(int, size, (const char* routine, nvshmem_team_t team), size_of(team))
SERVICE(int, translate, (const char* routine, nvshmem_team_t from, int rank, nvshmem_team_t to),
        translate(from, rank, to))
SERVICE(int, sync, (const char* routine, nvshmem_team_t team, bool quiets), sync_team(team, quiets))

// The symbols that programs of release 82ee0f1 call. See bindings.cpp.
__asm__(".symver farside_nvshmem_team_split_strided, nvshmem_team_split_strided@FARSIDE_0");
__asm__(".symver farside_nvshmem_team_split_2d, nvshmem_team_split_2d@FARSIDE_0");
__asm__(".symver farside_nvshmem_team_get_config, nvshmem_team_get_config@FARSIDE_0");
