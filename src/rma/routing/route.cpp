#include "rma/routing/route.hpp"

#include <climits>

namespace farside::rma {
namespace {

// Some of a peer's lanes, rated for one region.
struct Choice {
    std::vector<Lane*> lanes;
    std::vector<RatedPair> pairs;

    Lane* for_messages() const {
        const std::optional<std::size_t> index = quickest(pairs);
        return index ? lanes[*index] : nullptr;
    }
    std::vector<Lane*> for_transfers() const {
        std::vector<Lane*> chosen;
        for (const std::size_t index : widest(pairs)) chosen.push_back(lanes[index]);
        return chosen;
    }
};

Distance length_of(const Peer& peer, const Lane& lane, const Key& key,
                   const Route::Origin& origin) {
    if (const auto& preference = peer.preference()) return preference->rate(lane.pair);
    const Distance ours = origin.distances[lane.pair.ours];
    const Key::OnRail* theirs = key.on(lane.pair.theirs);
    return theirs == nullptr ? ours : end_to_end(ours, theirs->distance);
}

template <typename Filter>
Choice rate(Lanes& lanes, const Key& key, const Route::Origin& origin, Filter filter) {
    Choice choice;
    for (Lane& lane : lanes.all()) {
        if (!filter(lane)) continue;
        choice.lanes.push_back(&lane);
        choice.pairs.push_back({lane.pair, length_of(lanes.peer(), lane, key, origin)});
    }
    return choice;
}

}  // namespace

Route Route::find(Lanes& lanes, const Key& key, const Origin& origin) {
    using enum Lane::State;
    const auto carries = [&](const Lane& lane) {
        if (!lane.transfers || (key.backing == Backing::staged && key.rails.empty()))
            return origin.device == nullptr && key.backing != Backing::device;
        return key.on(lane.pair.theirs) != nullptr &&
               (origin.device == nullptr || origin.device->registration->on(lane.pair.ours));
    };
    const auto promising = [](const Lane& lane) {
        return lane.state != silent && lane.state != failed;
    };
    const auto choose = [&](auto filter) { return rate(lanes, key, origin, filter); };

    // A faulty NIC may still answer greetings, so a retry takes the lanes that have failed least.
    unsigned most_failures = UINT_MAX;
    for (const Lane& lane : lanes.all()) {
        if (lanes.is_retrying() && promising(lane) && carries(lane))
            most_failures = std::min(most_failures, lane.failures);
    }
    const auto suits = [&](const Lane& lane) {
        return promising(lane) && carries(lane) && lane.failures <= most_failures;
    };

    Route route;
    std::vector<Lane*> wanted = choose(suits).for_transfers();
    if (Lane* lane = choose(promising).for_messages()) wanted.push_back(lane);
    route.settled = true;
    for (Lane* lane : wanted) {
        lanes.greet(*lane);
        route.settled = route.settled && lane->state == up;
    }

    route.messages = choose([](const Lane& lane) { return lane.state == up; }).for_messages();
    route.transfers =
        choose([&](const Lane& lane) { return lane.state == up && suits(lane); }).for_transfers();
    if (route.messages == nullptr) {
        // Hosts have few interfaces, and any may be a dead end, so the first contact tries them
        // all.
        const auto by_ip = [&](const Lane& lane) {
            return promising(lane) && !lane.rail->address.ip.empty() && !wanted.empty() &&
                   lane.pair.affinity == wanted.back()->pair.affinity;
        };
        for (Lane* lane : choose(by_ip).for_transfers()) lanes.greet(*lane);
    }
    for (const Lane& lane : lanes.all()) {
        route.transfers_possible =
            route.transfers_possible || (lane.state != failed && carries(lane));
    }
    return route;
}

}  // namespace farside::rma
