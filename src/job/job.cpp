#include "job/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "os/threads.hpp"

namespace farside::job {
namespace {

bool is_crowded(const Board& board, WaitStyle style) {
    return style == WaitStyle::automatic ? board.crowded() : style == WaitStyle::yield;
}

// When PEs share cores, each round costs every PE a turn on one, so a single round is best.
int sync_radix(const Bootstrap& bootstrap) {
    constexpr int misses_in_flight = 8;
    const std::vector<int>& neighbours = bootstrap.neighbours();
    return bootstrap.board().record(neighbours[0]).card.crowded
               ? std::max(static_cast<int>(neighbours.size()), 2)
               : misses_in_flight;
}

}  // namespace

Job::Job(Bootstrap& bootstrap, Globals& globals, const Settings& settings, bool concurrent)
    : bootstrap_(bootstrap),
      roster_(bootstrap.board(), bootstrap.pe()),
      crowded_(is_crowded(bootstrap.board(), settings.wait)),
      waiter_(roster_, crowded_),
      memory_(share_memory(globals, settings, concurrent)),
      network_(std::ssize(mapped_pes_) == pes()
                   ? nullptr
                   : std::make_unique<Network>(settings, pe(), memory_, waiter_)),
      heap_(memory_, network_ ? &network_->heap_keys() : nullptr),
      sync_area_(memory_, pe()),
      team_resources_{pe(), memory_, sync_area_, waiter_, network_.get(), sync_radix(bootstrap)},
      world_(predefined_team({0, 1, pes()})),
      machine_(predefined_team(PeRange::run_around(pe(), mapped_pes_))),
      leavers_(predefined_team({0, 1, pes()})),
      named_teams_(team_resources_) {
    if (network_) bootstrap.post_note(network_->introduction());
    meet();
    bootstrap.publish({});  // so that the memory goes when the PEs are done with it
    if (!network_) return;
    network_->introduce(bootstrap.notes());
    waiter_.attach(*network_);
}

SymmetricMemory Job::share_memory(Globals& globals, const Settings& settings, bool concurrent) {
    const auto neighbours = static_cast<int>(bootstrap_.neighbours().size());
    MemoryPlan plan = MemoryPlan::for_this_process(neighbours, settings.heap_size);
    os::MemoryFile heap_file("farside-heap", plan.total_bytes());
    // Unless that was done before main, a running thread could lose a write while the globals move.
    if (neighbours > 1 && !globals.shared() && os::other_threads_are_parked(std::array{::gettid()}))
        globals.share();
    roster_.mine().card = {plan,       globals.image().fingerprint, globals.shared(), crowded_,
                           concurrent, settings.transport};
    bootstrap_.publish(
        std::array{heap_file.fd(), globals.shared() ? globals.fd() : heap_file.fd()});
    meet();
    cards_ = bootstrap_.cards();
    mapped_pes_ = choose_mapped_pes();

    // In the same order on every PE, so that all name the same limit.
    plan = cards_[0].memory;
    for (const Card& card : cards_) plan = plan.common_with(card.memory);
    SymmetricMemory memory(pe(), pes(), plan, std::move(heap_file), globals);
    const auto is_mapped = [&](int peer) { return std::ranges::binary_search(mapped_pes_, peer); };
    bootstrap_.fetch([&](int peer, std::span<const os::Fd> files) {
        const bool symmetric =
            runs_same_program(peer) && cards_[static_cast<std::size_t>(peer)].globals_shared;
        if (is_mapped(peer)) memory.attach(peer, files[0].get(), symmetric ? files[1].get() : -1);
    });
    for (int peer = 0; peer < pes(); ++peer) {
        if (!is_mapped(peer)) memory.attach_remote(peer, runs_same_program(peer));
    }
    return memory;
}

// One PE's setting counts for all, since both ends must agree.
std::vector<int> Job::choose_mapped_pes() const {
    const auto any_pe_asks_for = [&](Transport transport) {
        return std::ranges::find(cards_, transport, &Card::transport) != cards_.end();
    };
    if (any_pe_asks_for(Transport::ofi)) return {pe()};
    if (any_pe_asks_for(Transport::shm) && std::ssize(bootstrap_.neighbours()) != pes()) {
        throw Error(
            "FARSIDE_TRANSPORT is shm, but only {} of the {} PEs are on this host; unset it",
            bootstrap_.neighbours().size(), pes());
    }
    return bootstrap_.neighbours();
}

void Job::wait_for_neighbours(const std::function<bool(int)>& absent) {
    const auto missed = [&](int peer) { return bootstrap_.is_neighbour(peer) && absent(peer); };
    for (const int peer : bootstrap_.neighbours())
        waiter_.wait([&] { return !absent(peer); }, missed);
}

void Job::meet() {
    const std::uint64_t meeting = ++roster_.mine().meetings;
    wait_for_neighbours([&](int peer) { return roster_.board().record(peer).meetings < meeting; });
}

// Every PE makes these first, so their blocks have the same index everywhere.
Team Job::predefined_team(PeRange pes) {
    SyncArea::OwnedBlock mine = sync_area_.allocate();
    std::vector<SyncArea::Index> blocks(static_cast<std::size_t>(pes.size),
                                        sync_area_.index_of(*mine));
    return {team_resources_, pes, std::move(mine), std::move(blocks)};
}

void Job::finish(Departure how) {
    // Syncs do not wait for their own messages. Whoever still lacks one would think us a deserter.
    if (network_) {
        waiter_.wait([&] { return !network_->busy(); },
                     [&](int peer) { return roster_.is_gone(peer); });
    }
    sync_area_.announce(how);
    roster_.say_farewell(how);
    if (network_) {
        leavers_.part();
        network_->close();
    } else {
        wait_for_neighbours([&](int peer) { return !roster_.said_farewell(peer); });
    }
}

bool Job::runs_same_program(int pe) const {
    return cards_[static_cast<std::size_t>(pe)].program == roster_.mine().card.program;
}

bool Job::any_pe_is_concurrent() const { return std::ranges::any_of(cards_, &Card::concurrent); }

}  // namespace farside::job
