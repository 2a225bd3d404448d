#include "rma/routing/lanes.hpp"

#include <fmt/format.h>

namespace farside::rma {
namespace {

constexpr unsigned ticks_for_first_answer = 2;
constexpr unsigned ticks_until_silent = 4;

}  // namespace

Lanes::Lanes(WorkerContext& worker, LaneDirectory& directory, Peer& peer, Connection& connection)
    : worker_(worker),
      directory_(directory),
      peer_(peer),
      session_(worker.engine.runtime.random()),
      replaces_(worker.engine.unconfirmed.with(peer.address().engine)),
      connection_(connection),
      by_pair_(peer.pairs().size()) {}

Lane& Lanes::at(std::size_t pair) {
    if (by_pair_[pair]) return *by_pair_[pair];
    Lane& lane = *(by_pair_[pair] = std::make_unique<Lane>());
    lane.connection = &connection_;
    lane.pair = peer_.pairs()[pair];
    lane.rail = &rail_of(lane.pair);
    lane.transfers = has_transfers(lane.pair);
    if (!lane.rail->lingers) lane.load = LaneLoad(lane.rail->within_host ? 16 * MiB : 256 * KiB);
    return lane;
}

void Lanes::reset() {
    for (const Lane* lane : opened_) lane->link->endpoint->reset(lane->link->destination);
}

void Lanes::close() {
    for (Lane* lane : std::exchange(opened_, {})) {
        directory_.remove(*lane);
        Links::release(*std::exchange(lane->link, nullptr));
        lane->token = 0;
        set(*lane, Lane::State::failed);
    }
}

void Lanes::greet(Lane& lane) {
    if (lane.state != Lane::State::untried) return;
    try {
        lane.link =
            &worker_.open_link(lane.pair.ours, peer_.address().rails[lane.pair.theirs].endpoint);
    } catch (const Error& error) {
        lane.hopeless = true;
        lose(lane, error.what());
        return;
    }
    lane.cookie = worker_.engine.runtime.random();
    lane.requests_heard = lane.link->requests_heard;
    lane.state = Lane::State::greeted;
    directory_.add(lane);
    opened_.push_back(&lane);
    ask(lane);
}

void Lanes::ask(Lane& lane, bool behind_bulk) {
    const Endpoint& endpoint = *lane.link->endpoint;
    lane.introducing = endpoint.origin().serial;
    const Hello hello{lane.cookie,
                      session_,
                      static_cast<std::uint32_t>(worker_.engine.timeout / 1ms),
                      {worker_.ticks, behind_bulk, lane.introducing},
                      endpoint.name(),
                      endpoint.origin().name,
                      replaces_};
    Head head = Head::of(Kind::hello, peer_.address().engine);
    const ByteView payload = encode(hello, worker_.links.scratch);
    if (behind_bulk) {
        worker_.links.try_send(*lane.link, head, {.head = {}, .payload = payload, .bulk = true});
    } else {
        worker_.links.send(*lane.link, head, payload);
    }
}

void Lanes::on_welcome(Lane& lane, const Welcome& welcome) {
    if (nonce_ != 0 && nonce_ != welcome.nonce) {
        peer_.fail("has given up on us, because it could not reach us; add it again");
        return;
    }
    if (!replaces_.empty()) worker_.engine.unconfirmed.confirm(std::exchange(replaces_, {}));
    nonce_ = welcome.nonce;
    lane.introduced = lane.token == welcome.token ? std::max(lane.introduced, welcome.probe.origin)
                                                  : welcome.probe.origin;
    lane.token = welcome.token;
    if (welcome.wants_hello) {
        ask(lane);
    } else {
        hear(lane);
    }
}

// Only the kernel can be sure that a process has gone. A network's errors may pass.
void Lanes::lose(Lane& lane, std::string_view why) {
    last_error_ = why;
    lane.heard = false;
    lane.hopeless = lane.hopeless || lane.rail->within_host;
    peer_has_ended_ = peer_has_ended_ || (lane.rail->within_host && lane.token != 0);
    if (lane.hopeless) lane.token = 0;
    set(lane, lane.hopeless ? Lane::State::failed : std::max(lane.state, Lane::State::silent));
    if (peer_has_ended_ ||
        std::ranges::all_of(by_pair_, [](const auto& each) { return each && each->hopeless; }))
        peer_.fail(fmt::format("cannot be reached over {}: {}", peer_.describe(lane.pair), why));
}

void Lanes::on_transfer_failed(Lane& lane) {
    retrying_ = true;
    ++changes_;
    if (worker_.ticks < lane.rests_until) return;
    lane.rests_until = worker_.ticks + (ticks_until_silent << std::min(lane.failures++, 3U));
}

void Lanes::on_stripe_arrived(Lane& lane, std::size_t bytes) {
    lane.load.on_end(bytes, worker_.now);
    lane.stripe_ended_at = worker_.ticks;
    if (std::exchange(retrying_, false)) ++changes_;
}

void Lanes::check(bool expecting) {
    bool any_heard = false;
    for (Lane* lane : opened_) {
        // Its answers may be queued behind its own requests.
        const std::uint64_t requests = lane->link->requests_heard;
        if (std::exchange(lane->requests_heard, requests) != requests && lane->is_up())
            lane->heard = true;
        any_heard = any_heard || lane->heard;
    }
    for (Lane* lane : opened_) {
        if (!is_worth_asking(*lane)) continue;
        if (opened_.size() > 1) lane->load.forget_speed_if_unused();
        if (std::exchange(lane->heard, false)) {
            lane->silence = lane->outdone = 0;
        } else if (expecting || (any_heard && !lane->is_up())) {
            count_silence(*lane, any_heard);
            if (lane->link->queue.empty()) ask(*lane);
        }
    }
    // The likeliest have had a whole tick.
    if (expecting && !was_welcomed() && silence_ >= 1) greet_more_by_ip();
    if (any_heard) {
        silence_ = 0;
    } else if (expecting && ++silence_ >= worker_.engine.ticks_in_timeout()) {
        give_up();
    }
}

// A long shot that has never answered is tried again only if no other lane is left.
bool Lanes::is_worth_asking(const Lane& lane) const {
    const bool is_long_shot = lane.token == 0 && lane.pair.affinity == Affinity::doubtful;
    return !lane.hopeless && (!is_long_shot || lane.state == Lane::State::greeted || !any_up());
}

void Lanes::count_silence(Lane& lane, bool outdone) {
    ++lane.silence;
    if (lane.silence >= worker_.engine.ticks_in_timeout()) {
        set(lane, Lane::State::failed);
    } else if (lane.silence >= (lane.is_up() ? ticks_until_silent : ticks_for_first_answer)) {
        set(lane, Lane::State::silent);
    }
    if (outdone) ++lane.outdone;
    if (!lane.is_broken()) return;
    worker_.engine.warn_of_lost_rail(
        lane.pair.ours, fmt::format("{} no longer answers over {}; other rails take that traffic "
                                    "until it does, so check the link",
                                    peer_.name(), peer_.describe(lane.pair)));
}

// In waves, since the peer may only be slow, and each lane that connects keeps its sockets.
void Lanes::greet_more_by_ip() {
    std::vector<std::pair<Affinity, std::size_t>> untried;
    for (std::size_t i = 0; i < by_pair_.size(); ++i) {
        const RailPair pair = peer_.pairs()[i];
        if ((find(i) == nullptr || find(i)->state == Lane::State::untried) &&
            !rail_of(pair).address.ip.empty())
            untried.emplace_back(pair.affinity, i);
    }
    std::ranges::sort(untried);
    untried.resize(std::min(untried.size(), std::max<std::size_t>(9, by_pair_.size() / 8)));
    for (const auto& [affinity, pair] : untried) greet(at(pair));
}

void Lanes::give_up() {
    constexpr std::size_t most_named = 16;
    std::vector<const Lane*> greeted(opened_.begin(), opened_.end());
    std::ranges::sort(greeted, {}, [](const Lane* lane) {
        return std::tuple(lane->pair.affinity, lane->pair.theirs, lane->pair.ours);
    });
    std::vector<std::string> tried;
    bool any_explained = false;
    for (const Lane* lane : std::span(greeted).first(std::min(greeted.size(), most_named))) {
        const std::string attempts =
            lane->link->endpoint->describe_attempts(lane->link->destination);
        tried.push_back(peer_.describe(lane->pair) +
                        (attempts.empty() ? "" : " (" + attempts + ")"));
        any_explained = any_explained || !attempts.empty();
    }
    if (greeted.size() > most_named)
        tried.push_back(fmt::format("and {} more", greeted.size() - most_named));
    peer_.fail(fmt::format(
        "did not answer over {} in {} s{}; check that it runs and that no link or firewall is at "
        "fault, or set FARSIDE_RAILS or FARSIDE_TIMEOUT",
        fmt::join(tried, ", "), in_seconds(worker_.engine.timeout),
        last_error_.empty() || any_explained ? "" : " (" + last_error_ + ")"));
    reset();
}

void Lanes::mention(Kind kind, ByteView payload) {
    const auto up = std::ranges::find_if(opened_, &Lane::is_up);
    for (const Lane* lane : opened_) {
        if (up == opened_.end() ? lane->token != 0 : lane == *up)
            worker_.links.send(*lane->link, Head::of(kind, lane->token), payload);
    }
}

void Lanes::set(Lane& lane, Lane::State state) {
    if (std::exchange(lane.state, state) != state) ++changes_;
}

}  // namespace farside::rma
