#include "faults.hpp"

namespace farside::sim {
namespace {

// `change(true)` now, and `change(false)` after that time.
void for_a_while(Cluster& cluster, const Program& victim, const char* what, Clock::duration time,
                 const std::function<void(bool)>& change) {
    cluster.world.tell("host {}: {} for {:.3f} s", victim.host(), what, in_seconds(time));
    change(true);
    cluster.world.after(time, [change] { change(false); });
}

void cut(Cluster& cluster, const Program& victim, Nic& nic, Clock::duration time) {
    const Nic::Cut how = cluster.world.one_of({Nic::Cut::silence, Nic::Cut::errors});
    for_a_while(cluster, victim,
                how == Nic::Cut::silence ? "a link is silent" : "a link has errors", time,
                [&nic, how](bool on) { nic.cut = on ? how : Nic::Cut::none; });
}

void pause(Cluster& cluster, Program& victim, Clock::duration time) {
    for_a_while(cluster, victim, "paused", time, [&process = victim.process()](bool on) {
        on ? process.pause() : process.resume();
    });
}

}  // namespace

void inflict_mild_fault(Cluster& cluster, Program& victim) {
    World& world = cluster.world;
    const std::span<Nic> nics = victim.process().nics();
    Nic& nic = nics[world.below(nics.size())];
    const Clock::duration lasting = world.up_to(3 * cluster.timeout);
    const Clock::duration brief = world.up_to(cluster.timeout / 8);
    switch (world.below(8)) {
        case 0:
            for_a_while(cluster, victim, "a link is delayed", lasting,
                        [&nic, delay = brief / 3](bool on) { nic.delay = on ? delay : 0ms; });
            break;
        case 1:
            for_a_while(cluster, victim, "a link is slow", lasting,
                        [&nic](bool on) { nic.bytes_per_second = on ? 4e6 : 1e9; });
            break;
        case 2:
            for_a_while(cluster, victim, "a queue is full", brief,
                        [&nic](bool on) { nic.queue_is_full = on; });
            break;
        case 3:
            for_a_while(cluster, victim, "registrations fail", lasting,
                        [&nic](bool on) { nic.registration_fails = on; });
            break;
        case 4:
            for_a_while(cluster, victim, "its copies block", lasting,
                        [&victim](bool on) { victim.hold_zone_locks(on); });
            break;
        case 5:
            pause(cluster, victim, brief);
            break;
        case 6:
            for_a_while(cluster, victim, "immediate data is lost", lasting,
                        [&nic](bool on) { nic.loses_immediates = on; });
            break;
        default:
            // The first NICs of all hosts can still reach each other.
            cut(cluster, victim, nics.back(), nics.size() > 1 ? lasting : brief);
    }
}

void inflict_harsh_fault(Cluster& cluster, Program& victim) {
    World& world = cluster.world;
    cluster.troubled.insert(victim.host());
    const Clock::duration time = world.up_to(3 * cluster.timeout);
    Program& other = *cluster.programs[world.below(cluster.programs.size())];
    switch (world.below(6)) {
        case 0:
            for (Nic& nic : victim.process().nics()) cut(cluster, victim, nic, world.up_to(time));
            break;
        case 1:
            for_a_while(cluster, victim, "a partition", time,
                        [&network = cluster.network, one = victim.host(), two = other.host(),
                         ways = 1 + world.below(3)](bool on) {
                            if ((ways & 1) != 0) network.partition(one, two, on);
                            if ((ways & 2) != 0) network.partition(two, one, on);
                        });
            break;
        case 2:
            pause(cluster, victim, time);
            break;
        case 3:
            victim.drop(other);
            other.drop(victim);
            break;
        default:
            fail_process(cluster, victim);
    }
}

void fail_process(Cluster& cluster, Program& victim) {
    World& world = cluster.world;
    cluster.troubled.insert(victim.host());
    if (world.one_in(3)) {
        pause(cluster, victim, (2 * cluster.timeout) + world.up_to(cluster.timeout));
        return;
    }
    const bool tidy = world.one_in(3) && victim.process().is_running();
    world.tell("host {}: {}", victim.host(), tidy ? "closes its engine" : "dies");
    victim.end(tidy);
    if (world.one_in(3)) return;
    world.after(world.up_to(2 * cluster.timeout), [&world, &victim] {
        world.tell("host {}: restarts", victim.host());
        victim.restart();
    });
}

}  // namespace farside::sim
