#include "scenarios.hpp"

#include "faults.hpp"

namespace farside::sim {
namespace {

constexpr Clock::duration timeout = 1s;

Rules any_rules(World& world) {
    Rules rules;
    rules.rdma = world.one_in(3);
    rules.real_tcp = !rules.rdma && !world.one_in(3);
    rules.needs_descriptors = rules.rdma && world.one_in(3);
    rules.max_message =
        world.one_of<std::uint32_t>({1000, 4096, 16'384, rules.rdma ? 8192U : 65'600U});
    rules.queue_depth = world.one_of<std::size_t>({2, 8, 64});
    rules.latency = world.one_of<Clock::duration>({2us, 50us});
    rules.jitter = world.one_of<Clock::duration>({0us, 10us, 200us});
    rules.latest_write = world.one_of<Clock::duration>({10ms, timeout / 2, 3 * timeout});
    return rules;
}

void add_hosts(Cluster& cluster, std::size_t count, std::size_t nics, std::size_t window_bytes) {
    Process::Shape shape;
    shape.settings.timeout = std::chrono::duration_cast<std::chrono::milliseconds>(timeout);
    shape.settings.log_packets = cluster.world.tells_packets();
    shape.nics = nics;
    for (std::size_t host = 0; host < count; ++host) {
        shape.worker_for_each_nic = cluster.world.one_in(2);
        cluster.programs.push_back(std::make_unique<Program>(cluster, host, shape, window_bytes));
    }
}

void expect_all_to_end(Cluster& cluster, Clock::duration patience) {
    if (cluster.pending != 0) cluster.world.run_for(patience, [&] { return cluster.pending == 0; });
    for (const auto& program : cluster.programs) {
        if (const std::string what = program->describe_pending(); !what.empty())
            throw Violation("on host {}, {} never ends", program->host(), what);
    }
}

// Waits for all that is late, and for the engines to forget each other.
Summary conclude(Cluster& cluster) {
    for (const auto& program : cluster.programs) program->forget_peers();
    cluster.world.run_for(4 * timeout);
    const auto all_forgotten = [&] { return cluster.network.addresses() == 0; };
    for (int waited = 0; waited < 12 && !all_forgotten(); ++waited) cluster.world.run_for(timeout);
    for (const auto& program : cluster.programs) program->check_is_empty();
    if (!all_forgotten()) throw Violation("an address vector has kept an entry");
    for (const Operation& operation : cluster.in_doubt) operation.check_aftermath();
    cluster.arena.check_seals();
    return {cluster.succeeded, cluster.failed, cluster.in_doubt.size()};
}

// Several at once, from some host to some other.
void schedule_burst(Cluster& cluster, Program& from, Program& to, Clock::duration delay,
                    std::size_t longest) {
    World& world = cluster.world;
    for (std::size_t left = 1 + world.below(6); left != 0; --left) {
        delay += world.up_to(world.one_of<Clock::duration>({1us, 100us, 20ms}));
        world.after(delay, [&world, &from, &to, longest] {
            if (world.one_in(6)) {
                from.send_active_message(to);
            } else {
                from.start_operation(to, longest);
            }
        });
    }
    world.after(delay + world.up_to(timeout), [&from] { from.flush(); });
}

}  // namespace

Summary chaos(World& world) {
    constexpr Clock::duration span = 3 * timeout;
    Cluster cluster(world, any_rules(world), timeout);
    add_hosts(cluster, 3 + world.below(2), 1 + world.below(2), 768 * KiB);
    cluster.healthy = {0, 1};
    const auto any_host = [&](std::size_t first = 0) -> Program& {
        return *cluster.programs[first + world.below(cluster.programs.size() - first)];
    };

    // Faults come in the middle of traffic, more often than chance would have it.
    std::vector<Clock::duration> times;
    for (int burst = 0; burst < 24; ++burst) {
        times.push_back(world.up_to(span));
        Program& from = any_host();
        Program& to = any_host();
        if (&from != &to) schedule_burst(cluster, from, to, times.back(), 100 * KiB);
    }
    const auto any_time = [&] {
        return world.one_in(3) ? world.up_to(span)
                               : times[world.below(times.size())] +
                                     world.up_to(world.one_of<Clock::duration>({300us, 30ms}));
    };
    const bool harsh = !world.one_in(3);
    for (std::size_t left = 1 + world.below(harsh ? 6 : 3); left != 0; --left) {
        const auto inflict = harsh && world.one_in(2) ? inflict_harsh_fault : inflict_mild_fault;
        Program& victim = any_host(2);
        // Many mild faults add up to a harsh one.
        if (harsh) cluster.troubled.insert(victim.host());
        world.after(any_time(), [&cluster, &victim, inflict] { inflict(cluster, victim); });
    }
    for (std::size_t left = world.below(4); left != 0; --left)
        world.after(any_time(), [&owner = any_host(2)] { owner.replace_window(); });

    world.run_for(span + timeout);
    expect_all_to_end(cluster, 12 * timeout);
    return conclude(cluster);
}

Summary crowd(World& world) {
    constexpr std::size_t hosts = 1000;
    constexpr std::size_t victims = 50;
    Rules rules = any_rules(world);
    rules.max_message = std::max(rules.max_message, 4096U);
    Cluster cluster(world, rules, timeout);
    add_hosts(cluster, hosts, 1, 256 * KiB);
    const auto& programs = cluster.programs;
    for (std::size_t host = 0; host < hosts - victims; ++host) cluster.healthy.insert(host);

    for (const auto& program : programs) {
        // One hub is in touch with all, and each host with some of those that fail.
        for (const std::size_t peer :
             {std::size_t{0}, world.below(hosts), hosts - 1 - world.below(victims)}) {
            if (peer == program->host()) continue;
            schedule_burst(cluster, *program, *programs[peer], world.up_to(2 * timeout),
                           peer == 0 ? 8 : 40 * KiB);
        }
        if (program->host() != 0)
            schedule_burst(cluster, *programs[0], *program, world.up_to(2 * timeout), 40 * KiB);
        if (!cluster.healthy.contains(program->host()))
            world.after(world.up_to(2 * timeout),
                        [&cluster, &program] { fail_process(cluster, *program); });
    }
    world.run_for(3 * timeout);
    expect_all_to_end(cluster, 12 * timeout);
    return conclude(cluster);
}

Summary slow_links(World& world) {
    Rules rules = any_rules(world);
    rules.max_message = rules.rdma ? 16'384 : 262'272;
    Cluster cluster(world, rules, timeout);
    add_hosts(cluster, 4, 1, 4 * MiB);
    std::size_t asked_for = 0;
    for (const auto& from : cluster.programs) {
        from->process().nics()[0].bytes_per_second = 2e6;
        for (const auto& to : cluster.programs) {
            if (from == to) continue;
            from->start_operation(*to, world.one_of({Operation::Kind::put, Operation::Kind::get}),
                                  MiB);
            asked_for += MiB;
        }
    }
    expect_all_to_end(cluster, 30 * timeout);
    if (cluster.network.payload_bytes > asked_for * 5 / 4)
        throw Violation("the links carried {} bytes for {}", cluster.network.payload_bytes,
                        asked_for);
    return conclude(cluster);
}

Summary flood(World& world) {
    Rules rules = any_rules(world);
    rules.max_message = rules.rdma ? 16'384 : 262'272;
    Cluster cluster(world, rules, timeout);
    constexpr std::size_t bulk = 8 * MiB;
    add_hosts(cluster, 2, 1, 8 * bulk);
    Program& from = *cluster.programs[0];
    Program& to = *cluster.programs[1];
    from.start_operation(to, Operation::Kind::get, 8);
    expect_all_to_end(cluster, timeout);
    const auto kind = world.one_of({Operation::Kind::put, Operation::Kind::get});
    for (int i = 0; i < 6; ++i) from.start_operation(to, kind, bulk);

    const std::size_t most_posted =
        rma::LaneLoad::most_stripes * (rules.rdma ? MiB : rules.max_message);
    const double bytes_per_second = from.process().nics()[0].bytes_per_second;
    std::size_t gets = 0;
    for (; cluster.pending != 0; ++gets) {
        const Clock::time_point began = world.now();
        const std::string get = from.start_operation(to, Operation::Kind::get, 8, 1);
        world.run_for(timeout, [&] { return !from.is_pending(get); });
        const double waited = in_seconds(world.now() - began - 2ms) * bytes_per_second;
        if (waited > static_cast<double>(most_posted))
            throw Violation("a small get waited for {:.0f} bytes of another stream's", waited);
    }
    if (gets < 3) throw Violation("only {} small gets ended during the flood", gets);
    return conclude(cluster);
}

Summary faulty_nic(World& world) {
    Rules rules = any_rules(world);
    rules.rdma = true;
    rules.real_tcp = false;
    rules.max_message = 8192;
    Cluster cluster(world, rules, timeout);
    add_hosts(cluster, 2, 2, MiB);
    Program& from = *cluster.programs[0];
    Program& to = *cluster.programs[1];
    from.start_operation(to, Operation::Kind::get, 8);
    expect_all_to_end(cluster, timeout);

    const std::size_t faulty = world.below(2);
    for (const auto& program : cluster.programs) {
        program->process().nics()[faulty].transfers_fail = true;
        for (Nic& nic : program->process().nics()) nic.delay = world.up_to(timeout / 40);
    }
    from.start_operation(to, world.one_of({Operation::Kind::put, Operation::Kind::get}), 32 * KiB);
    expect_all_to_end(cluster, 30 * timeout);
    if (cluster.network.failed_transfers > 3)
        throw Violation("one stripe failed {} times on three faulty lanes",
                        cluster.network.failed_transfers);
    return conclude(cluster);
}

Summary idle_cut(World& world) {
    Cluster cluster(world, any_rules(world), timeout);
    add_hosts(cluster, 2, 2, MiB);
    Program& idle = *cluster.programs[0];
    Program& busy = *cluster.programs[1];
    for (const auto& [from, to] : {std::pair(&idle, &busy), {&busy, &idle}})
        from->start_operation(*to, Operation::Kind::get, 8);
    expect_all_to_end(cluster, timeout);

    // The idle host learns of the cut when its answer fails.
    Nic& nic = idle.process().nics()[world.below(2)];
    busy.start_operation(idle, Operation::Kind::get, 8);
    world.run_for(world.up_to(100us));
    nic.cut = Nic::Cut::errors;
    world.run_for(10ms);
    nic.cut = Nic::Cut::silence;
    world.run_for(3 * timeout);
    idle.start_operation(busy, Operation::Kind::get, 8);
    expect_all_to_end(cluster, 3 * timeout);
    nic.cut = Nic::Cut::none;
    return conclude(cluster);
}

}  // namespace farside::sim
