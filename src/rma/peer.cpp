#include "rma/peer.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace farside::rma {
namespace {

std::string list_rails(const Address& address) {
    std::vector<std::string> rails;
    rails.reserve(address.rails.size());
    for (const RailAddress& rail : address.rails) {
        rails.push_back(fmt::format("{} ({}{}{})", rail.name, rail.family,
                                    rail.ip.empty() ? "" : " ", rail.ip.text()));
    }
    return fmt::format("{}", fmt::join(rails, ", "));
}

}  // namespace

Peer::Peer(const Address& ours, RailList rails, Address theirs, std::string name,
           std::optional<Preference> preference, std::size_t workers, std::size_t home)
    : connections(workers),
      ours_(ours),
      address_(std::move(theirs)),
      name_(std::move(name)),
      preference_(preference),
      home_(home) {
    if (address_.protocol != protocol_version) {
        throw Error(
            address_.protocol > protocol_version ? Fault::newer_version : Fault::unsupported,
            "{} runs a Farside whose messages have version {}, and ours have version {}; "
            "run the same release in both processes",
            name_, address_.protocol, protocol_version);
    }
    RailSet rdma;
    for (std::size_t rail = 0; rail < rails.size(); ++rail) rdma[rail] = rails[rail]->info().pins;
    pairs_ = pair_rails(ours, address_, rdma);
    if (pairs_.empty()) {
        throw Error(Fault::unreachable,
                    "no rail reaches {}, which is on {} host and has {}; we have {}; give both the "
                    "same FARSIDE_TRANSPORT and FI_PROVIDER, and FARSIDE_RAILS on one network",
                    name_, address_.host == ours.host ? "this" : "another", list_rails(address_),
                    list_rails(ours));
    }
    for (const RailPair pair : pairs_) {
        reached_.set(pair.theirs);
        room_ = std::min<std::size_t>(
            {room_, ours.rails[pair.ours].max_message, address_.rails[pair.theirs].max_message});
    }
    room_ -= sizeof(Head);
}

std::string Peer::describe(RailPair pair) const {
    return ours_.rails[pair.ours].name + " -> " + address_.rails[pair.theirs].name;
}

bool Peer::shares_our_memory() const {
    return std::ranges::count(pairs_, Affinity::shared_memory, &RailPair::affinity) != 0;
}

void Peer::fail(std::string_view why) {
    std::call_once(failing_, [&] {
        failure_ = {Fault::unreachable, fmt::format("{} {}", name_, why)};
        failed_.store(true, std::memory_order_release);
    });
}

}  // namespace farside::rma
