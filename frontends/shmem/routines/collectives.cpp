// Collectives on teams, and on the deprecated active sets.

#include "job/collectives/collectives.hpp"

#include "base/bytes.hpp"
#include "job/collectives/reductions.hpp"
#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

job::Team& members(shmem_team_t team) { return *library().handles.team(team).members; }

[[noreturn]] void refuse_count(int count) {
    throw Error("nreduce is {}; it cannot be negative", count);
}

std::size_t checked_count(int count) {
    if (count < 0) refuse_count(count);
    return static_cast<std::size_t>(count);
}

template <cpu::ReduceOp op, typename T>
cpu::ReduceKernel kernel() {
    static const cpu::ReduceKernel chosen = cpu::reduce_kernel(op, cpu::element_type<T>());
    return chosen;
}

// The collectives of job/, with what FARSIDE_CHECK and FARSIDE_STATS add.

using races::Blocks;

[[gnu::noinline]] void run_sync(job::Team& team) {
    check_collective(team, "");
    library().sync(team);
}

[[gnu::noinline]] void run_barrier(job::Team& team) {
    // First, or a source that another PE may write after the barrier would seem to change early.
    if (is_checking()) library().default_context().quiet();
    check_collective(team, "");
    library().barrier(team);
}

[[gnu::noinline]] void run_broadcast(job::Team& team, void* dest, const void* source,
                                     std::size_t count, std::size_t size, int root,
                                     bool write_root) {
    check_collective(team, "nelems={}, PE_root={}", count, root);
    Call::note(-1, count * size);
    if (races::Detector* const detector = race_detector()) {
        const Blocks all = Blocks::of(total_bytes(count, size));
        const bool is_root = team.rank() == root;
        const bool receives = !is_root || (write_root && dest != source);
        detector->before_collective(team, {this_site(), is_root, source, is_root ? all : Blocks(),
                                           dest, receives ? all : Blocks()});
    }
    broadcast(team, dest, source, total_bytes(count, size), root, write_root);
}

[[gnu::noinline]] void run_collect(job::Team& team, void* dest, const void* source,
                                   std::size_t count, std::size_t size, bool fixed) {
    if (fixed) {
        check_collective(team, "nelems={}", count);
    } else {
        check_collective(team, "");
    }
    Call::note(-1, count * size);
    if (races::Detector* const detector = race_detector()) {
        detector->before_collective(
            team,
            {this_site(), true, source, Blocks::of(total_bytes(count, size)), dest, {}, true});
    }
    collect(team, dest, source, total_bytes(count, size));
}

[[gnu::noinline]] void run_alltoall(job::Team& team, void* dest, const void* source,
                                    std::size_t count, std::size_t size, std::ptrdiff_t dest_stride,
                                    std::ptrdiff_t source_stride) {
    check_collective(team, "dst={}, sst={}, nelems={}", dest_stride, source_stride, count);
    Call::note(-1, count * size * static_cast<std::size_t>(team.size()));
    if (races::Detector* const detector = race_detector()) {
        const Strides all =
            strides_of_elements(total_bytes(count, static_cast<std::size_t>(team.size())), 1,
                                dest_stride, source_stride, size);
        detector->before_collective(team, {this_site(),
                                           true,
                                           source,
                                           {all.blocks, size, all.from},
                                           dest,
                                           {all.blocks, size, all.to}});
    }
    alltoall(team, dest, source, count, size, dest_stride, source_stride);
}

[[gnu::noinline]] void run_reduction(job::Team& team, void* dest, const void* source,
                                     std::size_t count, cpu::ReduceKernel kernel,
                                     std::optional<job::Scan> kind = std::nullopt) {
    check_collective(team, "dest={}, source={}, nelems={}", Symmetric{count == 0 ? nullptr : dest},
                     Symmetric{count == 0 ? nullptr : source}, count);
    Call::note(-1, count * kernel.element_size);
    if (races::Detector* const detector = race_detector()) {
        const Blocks all = Blocks::of(total_bytes(count, kernel.element_size));
        detector->before_collective(team, {this_site(), true, source, all, dest, all});
    }
    if (kind) {
        scan(team, dest, source, count, kernel, *kind);
    } else {
        reduce(team, dest, source, count, kernel);
    }
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;
using farside::cpu::ReduceOp;
using farside::job::Scan;

// A failure ends the job, so these always return 0.
#define ON_TEAM(T, name, parameters, call)                                                 \
    ROUTINE(int, name,                                                                     \
            (shmem_team_t team, T * dest, const T* source, FARSIDE_SHMEM_LIST parameters), \
            (call, 0))

#define MOVING(T, size, N, mem)                                                      \
    ON_TEAM(T, N##_broadcast##mem, (size_t nelems, int PE_root),                     \
            run_broadcast(members(team), dest, source, nelems, size, PE_root, true)) \
    ON_TEAM(T, N##_collect##mem, (size_t nelems),                                    \
            run_collect(members(team), dest, source, nelems, size, false))           \
    ON_TEAM(T, N##_fcollect##mem, (size_t nelems),                                   \
            run_collect(members(team), dest, source, nelems, size, true))            \
    ON_TEAM(T, N##_alltoall##mem, (size_t nelems),                                   \
            run_alltoall(members(team), dest, source, nelems, size, 1, 1))           \
    ON_TEAM(T, N##_alltoalls##mem, (ptrdiff_t dst, ptrdiff_t sst, size_t nelems),    \
            run_alltoall(members(team), dest, source, nelems, size, dst, sst))
#define TYPED_MOVING(T, N, A) MOVING(T, sizeof(T), N, )

#define REDUCE(T, name, op)                    \
    ON_TEAM(T, name##_reduce, (size_t nelems), \
            run_reduction(members(team), dest, source, nelems, kernel<ReduceOp::op, T>()))
#define SCAN(T, name, kind)           \
    ON_TEAM(T, name, (size_t nelems), \
            run_reduction(members(team), dest, source, nelems, kernel<ReduceOp::sum, T>(), kind))
#define SCANS(T, N, A)                       \
    SCAN(T, N##_sum_inscan, Scan::inclusive) \
    SCAN(T, N##_sum_exscan, Scan::exclusive)

#define SET_PARAMETERS int PE_start, int logPE_stride, int PE_size
#define SET active_set(PE_start, logPE_stride, PE_size, pSync)
#define ON_SET(name, parameters, call)                                                      \
    ROUTINE(void, name,                                                                     \
            (void* dest, const void* source, FARSIDE_SHMEM_LIST parameters, SET_PARAMETERS, \
             long* pSync),                                                                  \
            call)

#define MOVING_ON_SET(bits, size)                                                                 \
    ON_SET(_broadcast##bits, (size_t nelems, int PE_root),                                        \
           run_broadcast(SET, dest, source, nelems, size, PE_root, false))                        \
    ON_SET(_collect##bits, (size_t nelems), run_collect(SET, dest, source, nelems, size, false))  \
    ON_SET(_fcollect##bits, (size_t nelems), run_collect(SET, dest, source, nelems, size, true))  \
    ON_SET(_alltoall##bits, (size_t nelems), run_alltoall(SET, dest, source, nelems, size, 1, 1)) \
    ON_SET(_alltoalls##bits, (ptrdiff_t dst, ptrdiff_t sst, size_t nelems),                       \
           run_alltoall(SET, dest, source, nelems, size, dst, sst))

#define TO_ALL(T, name, op)                                                                     \
    ROUTINE(void, name##_to_all,                                                                \
            (T * dest, const T* source, int nreduce, SET_PARAMETERS, T* /*pWrk*/, long* pSync), \
            run_reduction(SET, dest, source, checked_count(nreduce), kernel<ReduceOp::op, T>()))

// FORM is REDUCE or TO_ALL.
#define BITWISE(T, N, FORM) \
    FORM(T, N##_and, bit_and) FORM(T, N##_or, bit_or) FORM(T, N##_xor, bit_xor)
#define ORDERED(T, N, FORM) FORM(T, N##_min, min) FORM(T, N##_max, max)
#define ARITHMETIC(T, N, FORM) FORM(T, N##_sum, sum) FORM(T, N##_prod, product)

ROUTINE(void, _barrier_all, (), run_barrier(library().job.world()))
ROUTINE(void, _sync_all, (), run_sync(library().job.world()))
ROUTINE(int, _team_sync, (shmem_team_t team), (run_sync(members(team)), 0))
FARSIDE_SHMEM_RMA(TYPED_MOVING, ~)
MOVING(void, 1, , mem)
FARSIDE_SHMEM_BITWISE_REDUCE(BITWISE, REDUCE)
FARSIDE_SHMEM_RMA(ORDERED, REDUCE)
FARSIDE_SHMEM_ARITHMETIC(ARITHMETIC, REDUCE)
FARSIDE_SHMEM_ARITHMETIC(SCANS, ~)

ROUTINE(void, _barrier, (SET_PARAMETERS, long* pSync), run_barrier(SET))
ROUTINE(void, _sync, (SET_PARAMETERS, long* pSync), run_sync(SET))
FARSIDE_SHMEM_OLD_SIZES(MOVING_ON_SET)
FARSIDE_SHMEM_OLD_INTEGERS(BITWISE, TO_ALL)
FARSIDE_SHMEM_OLD_ORDERED(ORDERED, TO_ALL)
FARSIDE_SHMEM_OLD_ARITHMETIC(ARITHMETIC, TO_ALL)
