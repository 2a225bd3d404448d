#include "rma/routing/route.hpp"

#include <algorithm>
#include <climits>

namespace farside::rma {
namespace {

// One of a peer's pairs, rated for a route.
struct Option {
    // Its lane may change while the route is being found.
    Lane::State state() const { return lane() == nullptr ? Lane::State::untried : lane()->state; }
    unsigned failures() const { return lane() == nullptr ? 0 : lane()->failures; }
    bool is_up() const { return state() == Lane::State::up; }
    bool is_promising() const { return state() < Lane::State::silent; }
    const Lane* lane() const { return lanes->find(index); }

    const Lanes* lanes;
    std::size_t index;
    RatedPair rated;
    bool carries;  // transfers between those ends
};

Distance length_of(const Peer& peer, RailPair pair, const Routes::Ends& ends) {
    if (const auto& preference = peer.preference()) return preference->rate(pair);
    const Distance ours = ends.ours[pair.ours];
    // A region is registered on its nearest NICs, so the others are further.
    constexpr std::uint32_t further_ns = 1000;
    return end_to_end(ours, ends.theirs[pair.theirs].value_or(
                                Distance{ours.latency_ns + further_ns, ours.megabytes_per_second}));
}

std::vector<Option> rate(const Lanes& lanes, const Routes::Ends& ends) {
    const bool is_only_staged =
        ends.backing == Backing::staged &&
        std::ranges::none_of(ends.theirs, &std::optional<Distance>::has_value);
    std::vector<Option> options;
    options.reserve(lanes.peer().pairs().size());
    for (const RailPair pair : lanes.peer().pairs()) {
        const bool carries =
            !lanes.has_transfers(pair) || is_only_staged
                ? !ends.nics && ends.backing != Backing::device
                : ends.theirs[pair.theirs] && (!ends.nics || (*ends.nics)[pair.ours]);
        options.push_back(
            {&lanes, options.size(), {pair, length_of(lanes.peer(), pair, ends)}, carries});
    }
    return options;
}

// Some of the options.
class Choice {
  public:
    template <typename Filter>
    Choice(Lanes& lanes, std::span<const Option> options, Filter filter) : lanes_(lanes) {
        for (const Option& option : options) {
            if (!std::invoke(filter, option)) continue;
            indices_.push_back(option.index);
            pairs_.push_back(option.rated);
        }
    }

    Lane* for_messages() const {
        // Interfaces with addresses are listed in the order of their promise.
        const bool spreads = !pairs_.empty() && lanes_.rail_of(pairs_.back().pair).pins;
        const std::optional<std::size_t> index = quickest(pairs_, spreads ? lanes_.session() : 0);
        return index ? &lanes_.at(indices_[*index]) : nullptr;
    }
    std::vector<Lane*> for_transfers() const {
        std::vector<Lane*> chosen;
        for (const std::size_t index : widest(pairs_))
            chosen.push_back(&lanes_.at(indices_[index]));
        return chosen;
    }

  private:
    Lanes& lanes_;
    std::vector<std::size_t> indices_;
    std::vector<RatedPair> pairs_;
};

Route find_route(Lanes& lanes, const Routes::Ends& ends) {
    const std::vector<Option> options = rate(lanes, ends);
    const auto choose = [&](auto filter) { return Choice(lanes, options, filter); };

    // A faulty NIC may still answer greetings, so a retry takes the lanes that have failed least.
    unsigned most_failures = UINT_MAX;
    for (const Option& option : options) {
        if (lanes.is_retrying() && option.is_promising() && option.carries)
            most_failures = std::min(most_failures, option.failures());
    }
    const auto suits = [&](const Option& option) {
        return option.carries && option.is_promising() && option.failures() <= most_failures;
    };

    Route route;
    std::vector<Lane*> wanted = choose(suits).for_transfers();
    if (Lane* lane = choose(&Option::is_promising).for_messages()) wanted.push_back(lane);
    route.settled = true;
    for (Lane* lane : wanted) {
        lanes.greet(*lane);
        route.settled = route.settled && lane->is_up();
    }
    route.messages = choose(&Option::is_up).for_messages();
    route.transfers = choose([&](const Option& option) {
                          return option.is_up() && suits(option);
                      }).for_transfers();
    if (route.messages == nullptr) {
        // Hosts have few interfaces, and any may be a dead end, so the first contact tries them
        // all.
        const auto by_ip = [&](const Option& option) {
            const RailPair pair = option.rated.pair;
            return option.is_promising() && !lanes.rail_of(pair).address.ip.empty() &&
                   !wanted.empty() && pair.affinity == wanted.back()->pair.affinity;
        };
        for (Lane* lane : choose(by_ip).for_transfers()) lanes.greet(*lane);
    }
    route.transfers_possible = std::ranges::any_of(options, [](const Option& option) {
        return option.carries && option.state() != Lane::State::failed;
    });
    return route;
}

}  // namespace

const Route& Routes::find(const Key& key, const Route::Origin& origin) {
    constexpr std::size_t most_known = 256;
    if (std::exchange(found_at_, changes()) != changes() || known_.size() == most_known)
        known_.clear();
    Ends ends{{origin.distances.begin(), origin.distances.end()}, {}, std::nullopt, key.backing};
    ends.theirs.resize(lanes_.peer().address().rails.size());
    for (const Key::OnRail& rail : key.rails) ends.theirs.at(rail.rail) = rail.distance;
    if (origin.device != nullptr) ends.nics = origin.device->registration->rails();
    const auto known = std::ranges::find(known_, ends, &std::pair<Ends, Route>::first);
    if (known != known_.end()) return known->second;
    Route route = find_route(lanes_, ends);
    return known_.emplace_back(std::move(ends), std::move(route)).second;
}

}  // namespace farside::rma
