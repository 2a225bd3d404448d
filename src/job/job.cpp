#include "job/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/poison.hpp"
#include "os/threads.hpp"

namespace farside::job {
namespace {

bool is_crowded(const HostControlBlock& control_block, WaitStyle style) {
    return style == WaitStyle::automatic ? control_block.crowded() : style == WaitStyle::yield;
}

// When PEs share cores, each round costs every PE a turn on one, so a single round is best.
int sync_radix(const Bootstrap& bootstrap) {
    constexpr int misses_in_flight = 8;
    const std::vector<int>& neighbours = bootstrap.neighbours();
    return bootstrap.control_block().record(neighbours[0]).config.crowded
               ? std::max(static_cast<int>(neighbours.size()), 2)
               : misses_in_flight;
}

}  // namespace

Job::Job(Bootstrap& bootstrap, Globals& globals, const Settings& settings,
         const FrontEnd& front_end, bool concurrent)
    : bootstrap_(bootstrap),
      membership_(bootstrap.control_block(), bootstrap.pe()),
      crowded_(is_crowded(bootstrap.control_block(), settings.wait)),
      waiter_(membership_, front_end, crowded_),
      memory_(share_memory(globals, settings, front_end, concurrent)),
      network_(open_network(settings)),
      heap_(memory_, maps_all() ? nullptr : &network_->heap_keys()),
      sync_area_(memory_, pe()),
      team_resources_{pe(),
                      memory_,
                      sync_area_,
                      waiter_,
                      network_.get(),
                      [this](int pe) { return host_of(pe); },
                      sync_radix(bootstrap),
                      job_config_.any_crowded},
      world_(predefined_team({0, 1, pes()})),
      host_team_(predefined_team(PeRange::run_around(pe(), mapped_pes_))),
      leavers_(predefined_team({0, 1, pes()})),
      named_teams_(team_resources_) {
    const bool needs_watchdog =
        network_ || checks() || (!bootstrap.launcher_reads_control_block() && pes() > 1);
    if (needs_watchdog)
        membership_.mine().heartbeat = 1;  // so that no death goes unseen after this
    meet();
    bootstrap.publish({});  // so that the memory goes when the PEs are done with it
    if (checks()) {
        poisoning = true;
        waiter_.start_checking();
    }
    if (checks() || job_config_.any_guards_heap) memory_.start_checking(front_end.guards_heap);
    if (job_config_.any_guards_heap) heap_.start_quarantine();
    if (network_) {
        if (!job_config_.one_program)
            memory_.ask_who_runs_our_program([this](int pe) { return runs_same_program(pe); });
        waiter_.attach(*network_);
    }
    if (needs_watchdog) {
        watchdog_ = std::make_unique<Watchdog>(bootstrap, membership_, front_end, network_.get(),
                                               watchdogs_duties(settings));
    }
}

std::unique_ptr<Network> Job::open_network(const Settings& settings) {
    if (maps_all() && !finds_races()) return nullptr;
    return std::make_unique<Network>(settings, maps_all() ? Transport::shm : job_config_.transport,
                                     bootstrap_, memory_, waiter_);
}

Watchdog::Duties Job::watchdogs_duties(const Settings& settings) {
    Watchdog::Duties duties{settings.timeout,
                            {},
                            std::nullopt,
                            checks() && pe() == 0,
                            pe() == 0 && membership_.control_block().leaders().size() > 1};
    if (!bootstrap_.launcher_reads_control_block()) duties.neighbours = mapped_pes_;
    if (!maps_all() && world_.leads_host()) {
        const Hosts& hosts = world_.hosts();
        duties.far_pe = hosts.leader_pe((hosts.mine() + 1) % hosts.count());
    }
    return duties;
}

SymmetricMemory Job::share_memory(Globals& globals, const Settings& settings,
                                  const FrontEnd& front_end, bool concurrent) {
    const auto neighbours = static_cast<int>(bootstrap_.neighbours().size());
    const MemoryPlan plan = MemoryPlan::for_this_process(neighbours, settings.heap_size);
    os::MemoryFile heap_file("farside-heap", plan.total_bytes());
    // Unless that was done before main, a running thread could lose a write while the globals move.
    if (neighbours > 1 && !globals.shared() && os::other_threads_are_parked(std::array{::gettid()}))
        globals.share();
    membership_.mine().config = {plan,
                                 globals.image().fingerprint,
                                 globals.shared(),
                                 crowded_,
                                 concurrent,
                                 settings.check || front_end.finds_races,
                                 front_end.finds_races,
                                 front_end.guards_heap,
                                 settings.transport,
                                 settings.network_only,
                                 front_end.shares_pointers ? plan.find_vacancy(neighbours) : 0};
    membership_.mine().process = ::getpid();
    bootstrap_.publish(
        std::array{heap_file.fd(), globals.shared() ? globals.fd() : heap_file.fd()});
    meet();
    // In the same order on every PE, so that all name the same limit.
    JobConfig of_this_host = JobConfig::of(config_of(bootstrap_.neighbours()[0]));
    for (const int other : bootstrap_.neighbours())
        of_this_host.merge(JobConfig::of(config_of(other)));
    job_config_ = bootstrap_.agree(of_this_host);
    mapped_pes_ = choose_mapped_pes();

    SymmetricMemory memory(pe(), pes(), job_config_.memory, std::move(heap_file), globals,
                           common_address_of_heap(pe()));
    SyncArea::zone_locks(memory, pe()).patience = settings.timeout;
    bootstrap_.fetch([&](int other, std::span<const os::Fd> files) {
        if (host_of(other) != host_of(pe())) return;
        const bool symmetric = runs_same_program(other) && config_of(other).globals_shared;
        memory.attach(other, files[0].get(), symmetric ? files[1].get() : -1,
                      common_address_of_heap(other));
    });
    return memory;
}

// 0 if none was asked for.
std::uintptr_t Job::common_address_of_heap(int neighbour) const {
    const std::vector<int>& all = bootstrap_.neighbours();
    const std::uintptr_t lowest = config_of(std::ranges::min(all, {}, [&](int other) {
                                      return config_of(other).vacancy;
                                  })).vacancy;
    const auto seat = static_cast<std::size_t>(std::ranges::find(all, neighbour) - all.begin());
    return lowest == 0 ? 0 : lowest + (seat * job_config_.memory.spacing());
}

// One PE's setting counts for all, since both ends must agree.
std::vector<int> Job::choose_mapped_pes() const {
    if (job_config_.any_network_only) return {pe()};
    if (job_config_.any_asks_for_shm && std::ssize(bootstrap_.neighbours()) != pes()) {
        throw Error(
            "FARSIDE_TRANSPORT is shm, but only {} of the {} PEs are on this host; unset it",
            bootstrap_.neighbours().size(), pes());
    }
    return bootstrap_.neighbours();
}

int Job::host_of(int pe) const {
    return job_config_.any_network_only ? pe : membership_.control_block().host_of(pe);
}

void Job::wait_for_neighbours(const std::function<bool(int)>& absent) {
    const auto missed = [&](int other) { return bootstrap_.is_neighbour(other) && absent(other); };
    for (const int other : bootstrap_.neighbours())
        waiter_.wait([&] { return !absent(other); }, missed);
}

void Job::meet() {
    const std::uint64_t meeting = ++membership_.mine().meetings;
    wait_for_neighbours([&](int other) {
        if (membership_.control_block().record(other).meetings >= meeting) return false;
        bootstrap_.notice_deaths();  // there is no watchdog yet
        return true;
    });
}

void Job::exchange_files(int mine, const std::function<void(int pe, int theirs)>& visit) {
    Team& host = named_teams_.get(bootstrap_.neighbours());
    bootstrap_.publish(std::array{mine, mine});
    host.sync();
    bootstrap_.fetch(
        [&](int other, std::span<const os::Fd> files) { visit(other, files[0].get()); });
    host.sync();
    bootstrap_.publish({});
}

// Every PE makes these first, so their blocks have the same index everywhere.
Team Job::predefined_team(PeRange pes) {
    SyncArea::OwnedBlock mine = sync_area_.allocate();
    const SyncArea::Index index = sync_area_.index_of(*mine);
    return {team_resources_, pes, mix_into(0, index), std::move(mine),
            [&](int /*rank*/) { return index; }};
}

void Job::finish(Departure how, const std::function<void()>& last_words) {
    // Syncs do not wait for their own messages. Whoever still lacks one would think us a deserter.
    if (network_) {
        waiter_.wait([&] { return !network_->busy(); },
                     [&](int other) { return membership_.is_gone(other); });
    }
    sync_area_.announce(how);
    membership_.say_farewell(how);
    if (network_) {
        leavers_.part();
        if (last_words) {
            last_words();
            leavers_.part();
        }
    } else {
        wait_for_neighbours([&](int other) { return !membership_.said_farewell(other); });
    }
    if (watchdog_) watchdog_->retire();
    if (!network_) return;
    if (!maps_all()) leavers_.hosts().finish_parting();
    network_->close();
}

bool Job::runs_same_program(int pe) const {
    if (job_config_.one_program) return true;
    return (bootstrap_.is_neighbour(pe) ? config_of(pe).program : network_->program_of(pe)) ==
           membership_.mine().config.program;
}

}  // namespace farside::job
