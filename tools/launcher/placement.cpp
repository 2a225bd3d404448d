#include "launcher/placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/log.hpp"

namespace farside::launcher {
namespace {

int default_pes(const RunOptions& options, const os::Topology& topology) {
    if (options.pes_for_each != 0) {
        const std::size_t resources =
            options.resource == "node" ? 1 : topology.parts(options.resource).size();
        return static_cast<int>(std::min<std::size_t>(
            resources * static_cast<std::size_t>(options.pes_for_each), most_pes));
    }
    const int cores =
        options.counts_hardware_threads ? topology.hardware_threads() : topology.cores();
    if (options.hosts.empty()) return std::max(cores / std::max(options.cores_for_each_pe, 1), 1);
    int slots = 0;
    for (const Host& host : options.hosts)
        slots = std::min(slots + (host.slots == 0 ? cores : host.slots), most_pes);
    return slots;
}

bool overlap(const os::CpuSet& one, const os::CpuSet& other) {
    return std::ranges::find_first_of(one, other) != one.end();
}

// All of each part that the share touches.
os::CpuSet widen(const os::CpuSet& share, const std::vector<os::CpuSet>& parts) {
    std::set<int> cpus;
    for (const os::CpuSet& part : parts) {
        if (overlap(part, share)) cpus.insert(part.begin(), part.end());
    }
    return {cpus.begin(), cpus.end()};
}

// Reorders the shares, so that consecutive PEs are in different parts.
void deal_out(std::vector<os::CpuSet>& shares, const std::vector<os::CpuSet>& parts) {
    std::multimap<int, os::CpuSet> by_round;
    std::vector<int> rounds(parts.size() + 1);
    for (os::CpuSet& share : shares) {
        const auto part = std::ranges::find_if(
            parts, [&](const os::CpuSet& each) { return overlap(each, share); });
        by_round.emplace(rounds[static_cast<std::size_t>(part - parts.begin())]++,
                         std::move(share));
    }
    std::ranges::transform(by_round, shares.begin(),
                           [](auto& each) { return std::move(each.second); });
}

}  // namespace

std::vector<Seat> place(const RunOptions& options, const os::Topology& topology) {
    std::vector<Seat> seats;
    for (const Program& program : options.programs) {
        const int pes = program.pes != 0 ? program.pes : default_pes(options, topology);
        if (seats.size() + static_cast<std::size_t>(pes) > most_pes)
            throw UsageError(fmt::format("a job may have {} PEs at most; use fewer", most_pes));
        seats.insert(seats.end(), static_cast<std::size_t>(pes), {&program, {}});
    }
    if ((!options.oversubscribes || (options.pes_for_each != 0 && !options.wraps_round)) &&
        std::ssize(seats) > default_pes(options, topology)) {
        throw UsageError(
            fmt::format("{} PEs do not fit on this machine, where the options allow {}; name more "
                        "hosts, or fewer PEs",
                        seats.size(), default_pes(options, topology)));
    }
    if (options.bind_to == "none") return seats;

    std::vector<os::CpuSet> shares = topology.divide(static_cast<int>(seats.size()));
    if (!options.map_by.empty() && options.map_by != "node" && options.map_by != "slot")
        deal_out(shares, topology.parts(options.map_by));
    const bool widens =
        !options.bind_to.empty() && options.bind_to != "core" && options.bind_to != "hwthread";
    const std::vector<os::CpuSet> parts =
        widens ? topology.parts(options.bind_to) : std::vector<os::CpuSet>();
    for (std::size_t pe = 0; pe < seats.size(); ++pe) {
        seats[pe].cpus = widens ? widen(shares[pe], parts) : std::move(shares[pe]);
        if (options.reports_bindings)
            log("PE {} is bound to CPUs {}", pe, fmt::join(seats[pe].cpus, ","));
    }
    return seats;
}

}  // namespace farside::launcher
