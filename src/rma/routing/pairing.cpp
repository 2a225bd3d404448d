#include "rma/routing/pairing.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <tuple>

#include "os/net/interfaces.hpp"
#include "transport/tcp/name.hpp"

namespace farside::rma {
namespace {

constexpr std::string_view shared_memory = "shm";

Affinity within_a_host(const RailAddress& ours, const RailAddress& theirs) {
    if (ours.family == shared_memory) return Affinity::shared_memory;
    if (ours.ip.bytes != theirs.ip.bytes) return Affinity::routed;
    return ours.ip.is_loopback() ? Affinity::loopback : Affinity::same_network;
}

// `source` is where this host would send from. RDMA always leaves by its own NIC, for which a rule
// may give another route than that.
std::optional<Affinity> between_hosts(const RailAddress& ours, bool is_rdma,
                                      const RailAddress& theirs,
                                      const std::optional<Blob>& source) {
    if (ours.family == shared_memory) return std::nullopt;
    if (ours.ip.empty()) return Affinity::same_network;
    // An address that this host has too, as every docker0 does, would lead back here.
    if (ours.ip.is_loopback() || theirs.ip.is_loopback() || source == theirs.ip.bytes) {
        return std::nullopt;
    }
    if (ours.ip.shares_subnet_with(theirs.ip)) return Affinity::same_network;
    return is_rdma || source == ours.ip.bytes ? std::optional(Affinity::routed) : std::nullopt;
}

// Our TCP rail finds out by trying, so it keeps every pair, and guesses only their order.
void pair_tcp_rails(const Address& ours, const Address& theirs, std::size_t far,
                    const SourceFor& source_for, std::vector<RailPair>& pairs) {
    const RailAddress& other = theirs.rails[far];
    std::vector<std::pair<os::IpAddress, std::optional<Blob>>> sources;
    for (const os::IpAddress& ip : tcp::Name::unpack(other.endpoint).ips())
        sources.emplace_back(ip, source_for(ip));
    for (std::size_t near = 0; near < ours.rails.size(); ++near) {
        const RailAddress& mine = ours.rails[near];
        if (mine.family != tcp::family) continue;
        const std::vector<os::IpAddress> own = tcp::Name::unpack(mine.endpoint).ips();
        os::Prospect best = os::Prospect::doubtful;
        for (const auto& [ip, source] : sources)
            best = std::min(best, os::prospect_of(own, ip, source));
        Affinity affinity = best == os::Prospect::routed ? Affinity::routed : Affinity::doubtful;
        if (best == os::Prospect::same_subnet) affinity = Affinity::same_network;
        if (ours.host == theirs.host && mine.ip == other.ip) affinity = within_a_host(mine, other);
        pairs.push_back(
            {static_cast<std::uint8_t>(near), static_cast<std::uint8_t>(far), affinity});
    }
}

// Among equals, rails in the same position are likely to share a switch. Failing that, the same
// position within a group keeps the peers of one host from all choosing the same rails.
int misalignment_of(RailPair pair) { return pair.ours ^ pair.theirs; }

}  // namespace

std::vector<RailPair> pair_rails(const Address& ours, const Address& theirs, const RailSet& rdma,
                                 const SourceFor& source_for) {
    const bool same_host = ours.host == theirs.host;
    std::vector<RailPair> pairs;
    for (std::size_t far = 0; far < theirs.rails.size(); ++far) {
        const RailAddress& other = theirs.rails[far];
        if (other.family == tcp::family) {
            pair_tcp_rails(ours, theirs, far, source_for, pairs);
            continue;
        }
        const std::optional<Blob> source =
            same_host || other.ip.empty() ? std::nullopt : source_for(other.ip);
        for (std::size_t near = 0; near < ours.rails.size(); ++near) {
            const RailAddress& mine = ours.rails[near];
            if (mine.family != other.family || mine.ip.bytes.size() != other.ip.bytes.size()) {
                continue;
            }
            const std::optional<Affinity> affinity =
                same_host ? within_a_host(mine, other)
                          : between_hosts(mine, rdma[near], other, source);
            if (!affinity) continue;
            pairs.push_back(
                {static_cast<std::uint8_t>(near), static_cast<std::uint8_t>(far), *affinity});
        }
    }
    return pairs;
}

Distance end_to_end(Distance ours, Distance theirs) {
    return {std::midpoint(ours.latency_ns, theirs.latency_ns),
            std::min(ours.megabytes_per_second, theirs.megabytes_per_second)};
}

std::optional<std::size_t> quickest(std::span<const RatedPair> pairs, std::uint64_t salt) {
    if (pairs.empty()) return std::nullopt;
    const auto best = std::ranges::min_element(pairs, {}, [&](const RatedPair& each) {
        const auto [pair, way] = each;
        // NOLINTNEXTLINE(*-random-generator-seed): it is to be the same each time
        const auto lot =
            salt == 0 ? 0 : std::minstd_rand(salt ^ (pair.ours * 0x9e37'79b9'7f4a'7c15))();
        return std::tuple(pair.affinity, way.latency_ns, ~way.megabytes_per_second, lot,
                          misalignment_of(pair));
    });
    return best - pairs.begin();
}

std::vector<std::size_t> widest(std::span<const RatedPair> pairs) {
    std::vector<std::size_t> order(pairs.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::ranges::sort(order, {}, [&](std::size_t index) {
        const auto [pair, way] = pairs[index];
        return std::tuple(pair.affinity, ~way.megabytes_per_second, way.latency_ns,
                          misalignment_of(pair), index);
    });
    std::vector<std::size_t> chosen;
    RailSet ours_taken;
    RailSet theirs_taken;
    for (const std::size_t index : order) {
        const auto [pair, distance] = pairs[index];
        const RatedPair& best = pairs[chosen.empty() ? index : chosen[0]];
        if (pair.affinity != best.pair.affinity) break;
        if (distance.latency_ns > best.distance.latency_ns) continue;
        if (ours_taken[pair.ours] || theirs_taken[pair.theirs]) continue;
        ours_taken[pair.ours] = theirs_taken[pair.theirs] = true;
        chosen.push_back(index);
    }
    return chosen;
}

}  // namespace farside::rma
