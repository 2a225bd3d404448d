#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "memory/key.hpp"
#include "transport/address.hpp"

// Which of our rails should talk to which of a peer's.
namespace farside::rma {

// How sure we are that a pair works, and that nothing is better. A later kind is tried only when
// all of an earlier one have failed.
enum class Affinity : std::uint8_t { shared_memory, loopback, same_network, routed, doubtful };

struct RailPair {
    std::uint8_t ours = 0;
    std::uint8_t theirs = 0;
    Affinity affinity = Affinity::same_network;

    bool operator==(const RailPair&) const = default;
};

using SourceFor = std::function<std::optional<Blob>(const os::IpAddress&)>;

// The pairs that could work. Only an answer shows that one does. `rdma` says which of our rails
// are.
std::vector<RailPair> pair_rails(const Address& ours, const Address& theirs,
                                 const RailSet& rdma = {},
                                 const SourceFor& source_for = os::source_for);

struct RatedPair {
    RailPair pair;
    Distance distance;  // from the memory on one side to the memory on the other
};

Distance end_to_end(Distance ours, Distance theirs);

// These return indices. For small operations and atomics: the lowest latency. Unless it is 0,
// `salt` chooses among our rails that are equally good, so that not all connections take the first.
std::optional<std::size_t> quickest(std::span<const RatedPair> pairs, std::uint64_t salt = 0);
// For transfers: the pair with the highest bandwidth and those that are as near, with no rail used
// twice.
std::vector<std::size_t> widest(std::span<const RatedPair> pairs);

}  // namespace farside::rma
