#include "job/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/threads.hpp"

namespace farside::job {
namespace {

bool is_crowded(const Board& board, WaitStyle style) {
    return style == WaitStyle::automatic ? board.crowded() : style == WaitStyle::yield;
}

// When PEs share cores, each round costs every PE a turn on one, so a single round is best.
int sync_radix(const Board& board) {
    constexpr int misses_in_flight = 8;
    return board.record(0).card.crowded ? std::max(board.pes(), 2) : misses_in_flight;
}

}  // namespace

Job::Job(const Bootstrap& bootstrap, Globals& globals, const Settings& settings)
    : roster_(bootstrap.board(), bootstrap.pe()),
      crowded_(is_crowded(bootstrap.board(), settings.wait)),
      waiter_(roster_, crowded_),
      memory_(share_memory(bootstrap, globals, settings)),
      heap_(memory_),
      sync_area_(memory_, pe()),
      team_resources_{pe(), memory_, sync_area_, waiter_, sync_radix(bootstrap.board())},
      world_(team_of_all()),
      machine_(team_of_all()),
      named_teams_(team_resources_) {
    meet();
    bootstrap.publish({});  // so that the memory goes when the PEs are done with it
}

SymmetricMemory Job::share_memory(const Bootstrap& bootstrap, Globals& globals,
                                  const Settings& settings) {
    MemoryPlan plan = MemoryPlan::for_this_process(pes(), settings.heap_size);
    os::MemoryFile heap_file("farside-heap", plan.total_bytes());
    // Unless that was done before main, a running thread could lose a write while the globals move.
    if (pes() > 1 && !globals.shared() && os::other_threads_are_parked(std::array{::gettid()}))
        globals.share();
    roster_.mine().card = {plan, globals.image().fingerprint, globals.shared(), crowded_};
    bootstrap.publish(std::array{heap_file.fd(), globals.shared() ? globals.fd() : heap_file.fd()});
    meet();

    // In the same order on every PE, so that all name the same limit.
    plan = roster_.board().record(0).card.memory;
    for (int peer = 1; peer < pes(); ++peer) {
        plan = plan.common_with(roster_.board().record(peer).card.memory);
    }
    SymmetricMemory memory(pe(), pes(), plan, std::move(heap_file), globals);
    bootstrap.fetch([&](int peer, std::span<const os::Fd> files) {
        const bool symmetric =
            runs_same_program(peer) && roster_.board().record(peer).card.globals_shared;
        memory.attach(peer, files[0].get(), symmetric ? files[1].get() : -1);
    });
    return memory;
}

void Job::wait_for_all(const std::function<bool(int)>& absent) {
    for (int peer = 0; peer < pes(); ++peer) waiter_.wait([&] { return !absent(peer); }, absent);
}

void Job::meet() {
    const std::uint64_t meeting = ++roster_.mine().meetings;
    wait_for_all([&](int peer) { return roster_.board().record(peer).meetings < meeting; });
}

// Every PE makes these first, so their blocks have the same index everywhere.
Team Job::team_of_all() {
    SyncArea::OwnedBlock mine = sync_area_.allocate();
    std::vector<SyncBlock*> blocks;
    blocks.reserve(static_cast<std::size_t>(pes()));
    for (int peer = 0; peer < pes(); ++peer) {
        blocks.push_back(&sync_area_.block(peer, sync_area_.index_of(*mine)));
    }
    return {team_resources_, {0, 1, pes()}, std::move(mine), std::move(blocks)};
}

// Not the world's sync: a PE that finalizes too early must not be taken for one at a barrier.
void Job::finish() {
    roster_.say_farewell();
    wait_for_all([&](int peer) { return !roster_.said_farewell(peer); });
}

bool Job::runs_same_program(int pe) const {
    return roster_.board().record(pe).card.program == roster_.mine().card.program;
}

}  // namespace farside::job
