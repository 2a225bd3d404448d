#include "rma/peer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside::rma {
namespace {

constexpr unsigned ticks_for_first_answer = 2;
constexpr unsigned ticks_until_silent = 4;
// One could be chance, as when a peer that was stopped wakes up.
constexpr unsigned outdone_until_warning = 2;
constexpr unsigned ticks_between_news = 8;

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

Peer::Peer(Switchboard& switchboard, Address address, std::string name)
    : switchboard_(switchboard),
      address_(std::move(address)),
      name_(std::move(name)),
      caller_(os::random_number()) {
    const std::vector<RailPair> pairs = pair_rails(switchboard.address, address_);
    for (const RailPair pair : pairs) {
        Lane& lane = lanes_.emplace_back();
        lane.peer = this;
        lane.pair = pair;
        lane.link.rail = switchboard.rails[pair.ours].get();
        const RailInfo& rail = lane.link.rail->info();
        lane.transfers = rail.max_transfer != 0 && (!rail.lingers || pairs.size() == 1);
        room_ =
            std::min({room_, switchboard.address.rails[pair.ours].max_message - Message::overhead,
                      address_.rails[pair.theirs].max_message - Message::overhead});
    }
    if (lanes_.empty()) {
        throw Error(Fault::unreachable,
                    "no rail reaches {}, which is on {} host and has {}; we have {}; give both the "
                    "same FI_PROVIDER, and FARSIDE_RAILS on one network",
                    name_, address_.host == switchboard.address.host ? "this" : "another",
                    list_rails(address_), list_rails(switchboard.address));
    }
}

Peer::~Peer() {  // NOLINT(*-exception-escape): only if out of memory
    mention(Goodbye{});
    for (const Lane& lane : lanes_) switchboard_.lanes.erase(lane.cookie);
}

std::string Peer::describe(const Lane& lane) const {
    return switchboard_.address.rails[lane.pair.ours].name + " -> " +
           address_.rails[lane.pair.theirs].name;
}

void Peer::greet(Lane& lane) {
    if (lane.state != Lane::State::untried || !resolve(lane)) return;
    if (const auto failed = switchboard_.failed_callers.find(address_.engine);
        failed != switchboard_.failed_callers.end()) {
        replaces_ = failed->second;
    }
    lane.cookie = os::random_number();
    switchboard_.lanes[lane.cookie] = &lane;
    lane.state = Lane::State::greeted;
    ask(lane);
}

bool Peer::resolve(Lane& lane) {
    try {
        lane.link.destination = lane.link.rail->resolve(address_.rails[lane.pair.theirs].endpoint);
        return true;
    } catch (const Error& error) {
        lane.hopeless = true;
        lose(lane, error.what());
        return false;
    }
}

void Peer::ask(const Lane& lane) {
    switchboard_.mail.send(lane.link,
                           {address_.engine, Hello{lane.cookie, caller_, replaces_,
                                                   lane.link.rail->info().address.endpoint}});
}

void Peer::on_welcome(Lane& lane, const Welcome& welcome) {
    if (session_ != 0 && session_ != welcome.session) {
        fail("has given up on us, because it could not reach us; add it again");
        return;
    }
    session_ = welcome.session;
    lane.token = welcome.token;
    hear(lane);
    for (const Welcome::Move& move : welcome.moves) {
        if (move.rail >= address_.rails.size()) continue;
        address_.rails[move.rail].endpoint = move.endpoint;
        for (Lane& moved : lanes_) {
            if (moved.pair.theirs == move.rail && moved.cookie != 0) resolve(moved);
        }
    }
}

// Only the kernel can be sure that a process has gone. A network's errors may pass.
void Peer::lose(Lane& lane, std::string_view why) {
    const bool within_host = lane.link.rail->info().within_host;
    last_error_ = why;
    lane.heard = false;
    lane.hopeless = lane.hopeless || within_host;
    set(lane, lane.hopeless ? Lane::State::failed : std::max(lane.state, Lane::State::silent));
    if ((within_host && lane.token != 0) || std::ranges::all_of(lanes_, &Lane::hopeless))
        fail(fmt::format("cannot be reached over {}: {}", describe(lane), why));
}

bool Peer::check_lanes(bool expecting) {
    const auto in_doubt = [](const Lane& lane) {
        return lane.is_lost() && lane.outdone < outdone_until_warning;
    };
    expecting = expecting || std::ranges::any_of(lanes_, in_doubt);
    const bool any_heard = std::ranges::any_of(lanes_, &Lane::heard);
    // A lane that is out of use may need a new address, which only another's Welcome can bring.
    const bool wants_news =
        ++ticks_ % ticks_between_news == 0 &&
        std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.state > Lane::State::up; });

    for (Lane& lane : lanes_) {
        if (lane.cookie == 0 || lane.hopeless) continue;
        lane.load.forget_speed_if_unused();
        const bool heard = std::exchange(lane.heard, false);
        const bool quiet = !heard && (expecting || !lane.is_up());
        if (heard) lane.silence = lane.outdone = 0;
        if (quiet) count_silence(lane, any_heard);
        if ((quiet || wants_news) && !switchboard_.mail.holds_any_for(lane.link)) ask(lane);
    }
    if (any_heard) {
        silence_ = 0;
    } else if (expecting && ++silence_ >= switchboard_.ticks_in_timeout()) {
        give_up();
    }
    return status_.ok() && std::ranges::any_of(lanes_, in_doubt);
}

void Peer::count_silence(Lane& lane, bool outdone) {
    ++lane.silence;
    if (lane.silence >= switchboard_.ticks_in_timeout()) {
        set(lane, Lane::State::failed);
    } else if (lane.silence >= (lane.is_up() ? ticks_until_silent : ticks_for_first_answer)) {
        set(lane, Lane::State::silent);
    }
    if (outdone) ++lane.outdone;
    if (lane.is_lost() && lane.outdone >= outdone_until_warning) {
        switchboard_.on_rail_lost(lane.pair.ours,
                                  fmt::format("{} no longer answers over {}; other rails take that "
                                              "traffic until it does, so check the link",
                                              name_, describe(lane)));
    }
}

void Peer::give_up() {
    constexpr std::size_t most_named = 4;
    std::vector<std::string> tried;
    for (const Lane& lane : lanes_) {
        if (lane.cookie != 0 && tried.size() < most_named) tried.push_back(describe(lane));
    }
    fail(fmt::format(
        "did not answer over {} in {} s{}; check that it runs and that no link or firewall is at "
        "fault, or set FARSIDE_RAILS or FARSIDE_TIMEOUT",
        fmt::join(tried, ", "), in_seconds(switchboard_.timeout),
        last_error_.empty() ? "" : " (" + last_error_ + ")"));
}

void Peer::fail(std::string_view why) {
    if (!status_.ok()) return;
    status_ = {Fault::unreachable, fmt::format("{} {}", name_, why)};
    if (session_ != 0) switchboard_.failed_callers[address_.engine] = caller_;
}

void Peer::set(Lane& lane, Lane::State state) {
    if (std::exchange(lane.state, state) != state) ++epoch_;
}

}  // namespace farside::rma
