#include "rma/peer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/identity.hpp"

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

Peer::Peer(Switchboard& board, Address address, std::string name)
    : board_(board),
      address_(std::move(address)),
      name_(std::move(name)),
      caller_(os::random_number()) {
    for (const RailPair pair : pair_rails(board.address, address_)) {
        Lane& lane = lanes_.emplace_back();
        lane.peer = this;
        lane.pair = pair;
        lane.link.rail = board.rails[pair.ours].get();
        lane.max_message = std::min(board.address.rails[pair.ours].max_message,
                                    address_.rails[pair.theirs].max_message);
    }
    if (lanes_.empty()) {
        throw Error(Fault::unreachable,
                    "no rail reaches {}, which is on {} host and has {}; we have {}; give both the "
                    "same FI_PROVIDER, and FARSIDE_RAILS on one network",
                    name_, address_.host == board.address.host ? "this" : "another",
                    list_rails(address_), list_rails(board.address));
    }
}

Peer::~Peer() {  // NOLINT(*-exception-escape): only if out of memory
    for (const Lane& lane : lanes_) {
        if (lane.state == Lane::State::up) send(lane, Goodbye{});
        board_.lanes.erase(lane.cookie);
    }
}

std::string Peer::describe(const Lane& lane) const {
    return board_.address.rails[lane.pair.ours].name + " -> " +
           address_.rails[lane.pair.theirs].name;
}

void Peer::greet(Lane& lane) {
    if (lane.state != Lane::State::untried) return;
    try {
        lane.link.destination = lane.link.rail->resolve(address_.rails[lane.pair.theirs].endpoint);
    } catch (const Error& error) {
        lose(lane, error.what());
        return;
    }
    lane.cookie = os::random_number();
    lane.greeted_at = Clock::now();
    board_.lanes[lane.cookie] = &lane;
    unanswered_.push_back(&lane);
    lane.state = Lane::State::greeted;
    board_.mail.send(lane.link,
                     {address_.engine,
                      Hello{lane.cookie, caller_, board_.address.rails[lane.pair.ours].endpoint}});
}

void Peer::on_welcome(Lane& lane, std::uint64_t token) {
    if (lane.state != Lane::State::greeted && lane.state != Lane::State::silent) return;
    lane.token = token;
    set(lane, Lane::State::up);
}

void Peer::lose(Lane& lane, std::string_view why) {
    const bool was_up = lane.state == Lane::State::up;
    set(lane, Lane::State::failed);
    const auto failed = [](const Lane& each) { return each.state == Lane::State::failed; };
    if (was_up || std::ranges::all_of(lanes_, failed)) {
        fail(fmt::format("cannot be reached over {}: {}", describe(lane), why));
    }
}

void Peer::check_deadlines() {
    if (unanswered_.empty()) return;
    const Clock::time_point now = Clock::now();
    for (Lane* lane : std::vector(unanswered_)) {
        if (now - lane->greeted_at > board_.timeout) {
            set(*lane, Lane::State::failed);
            if (any_lane(Lane::State::up)) continue;
            fail(fmt::format(
                "did not answer over {} in {} s; check that it runs and that no firewall is in the "
                "way, or set FARSIDE_RAILS or FARSIDE_TIMEOUT",
                describe(*lane), in_seconds(board_.timeout)));
        } else if (now - lane->greeted_at > board_.timeout / 10) {
            set(*lane, Lane::State::silent);
        }
    }
}

void Peer::fail(std::string_view why) {
    if (status_.ok()) status_ = {Fault::unreachable, fmt::format("{} {}", name_, why)};
}

void Peer::set(Lane& lane, Lane::State state) {
    if (std::exchange(lane.state, state) != state) ++epoch_;
    if (state != Lane::State::silent) std::erase(unanswered_, &lane);
}

bool Peer::any_lane(Lane::State state) const {
    return std::ranges::find(lanes_, state, &Lane::state) != lanes_.end();
}

}  // namespace farside::rma
