// How a connection gets over lanes that fail, and how it ends when its peer does.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {
namespace {

// A message that a later question has overtaken by this much is taken to be lost.
constexpr std::uint32_t ticks_until_lost = 2;
// A socket delivers or fails by itself, however slow it is, unless its connection has silently
// gone.
constexpr unsigned timeouts_for_a_socket = 6;
// For a rail that takes nothing of a lane's. It may be full of other peers' posts until those are
// lost.
constexpr unsigned timeouts_of_refusals = 3;
// For a peer that is dropped to confirm that it applies no more. Errors say so if it has not.
constexpr Clock::duration longest_closing = 200ms;

}  // namespace

void Connection::lose(const Link& link, std::string_view why) {
    for (Lane* lane : lanes_.opened()) {
        if (lane->link != &link) continue;
        lanes_.lose(*lane, why);
        activate();
    }
}

void Connection::tick() {
    if (state_ != State::open) return;
    if (!peer_->has_failed()) {
        const bool expecting = watched_ || !flows_.empty() || parts_ != 0 || lanes_.any_in_doubt();
        if (expecting && !lanes_.any_up()) quickest_lane();
        lanes_.check(expecting);
    }
    if (!peer_->has_failed()) {
        probe_stalled_lanes();
        take_back_stuck_parts();
        give_up_on_refusals();
        resume_withdrawals();
        if (mapping_lacks_lease_) renew_leases_of_mappings();
    }
    if (peer_->has_failed() || routed_at_ != lanes_.changes()) activate();
}

// Null if none is up. It also greets those that might do.
Lane* Connection::quickest_lane() { return routes_.find({}, host_origin()).messages; }

// For a loose part in the window. The target knows the requests that it has seen, so it does no
// harm to repeat one.
void Connection::send_again(Part& part) {
    if (state_ != State::open) return;
    Lane* const spare = part.lane->is_up() ? nullptr : quickest_lane();
    if (spare != nullptr && part.type == Part::Type::stripe) {
        part.lane->load.on_cancel(part.piece.bytes);
        spare->load.on_start(part.piece.bytes, worker_.now);
    }
    if (spare != nullptr) part.lane = spare;
    queue(part);
}

// A lane that is only slow keeps its parts if there is no other, and so carries each of them once.
void Connection::reroute() {
    routed_at_ = lanes_.changes();
    for (Lane* lane : lanes_.opened()) {
        if (lane->is_up()) continue;
        for (Part& part : lane->bulk_parts) {
            if (part.type != Part::Type::transfer) continue;
            unqueue(part);
            put_back(part);
        }
    }
    if (!lanes_.any_up()) return;
    window_.for_each([&](Part& part) {
        if (part.lane->is_up()) return;
        if (part.state == Part::State::waiting) unqueue(part);
        if (part.state == Part::State::loose) send_again(part);
    });
}

// A link that is reset loses messages, and may then work again without a word. A question that
// follows them through the same queue tells that from a link that is slow.
void Connection::probe_stalled_lanes() {
    for (Lane* lane : lanes_.opened()) {
        if (!lane->is_up() || !lane->link->queue.empty()) continue;
        bool in_doubt = !lane->bulk_parts.empty() && !lane->is_introduced();
        bool bulk_in_doubt = false;
        window_.for_each([&](const Part& part) {
            if (part.lane == lane && part.state == Part::State::loose &&
                worker_.ticks - part.left_at >= ticks_until_lost) {
                (part.gathered ? bulk_in_doubt : in_doubt) = true;
            }
        });
        if (in_doubt) lanes_.ask(*lane);
        if (bulk_in_doubt) lanes_.ask(*lane, true);
    }
}

void Connection::on_probe_answered(const Lane& lane, const Hello::Probe& probe) {
    const auto is_before = [&](std::uint32_t tick) {
        return tick + ticks_until_lost <= probe.tick;
    };
    window_.for_each([&](Part& part) {
        if (part.lane != &lane || part.state != Part::State::loose || !is_before(part.left_at))
            return;
        // Some providers let a short message pass long ones.
        if (part.type == Part::Type::stripe && !is_before(lane.stripe_ended_at)) return;
        // It waits for its data. If that has failed, it must give up its place in the window, which
        // the recovery needs.
        if (part.type == Part::Type::signal && part.request->parts > 1 && !part.taken_back &&
            counters_.is_sound(part.counter))
            return;
        if (part.gathered == probe.bulk) send_again(part);
    });
}

void Connection::take_back_stuck_parts() {
    for (Part& part : posted_) {
        const Lane& lane = *part.lane;
        // It may only have been waiting for its turn.
        if (lane.load.ended() - part.ended_before <= LaneLoad::most_stripes)
            part.left_at = std::max(part.left_at, lane.stripe_ended_at);
        const unsigned patience =
            worker_.engine.ticks_in_timeout() * (lane.rail->lingers ? timeouts_for_a_socket : 1);
        if (lane.is_broken() || worker_.ticks - part.left_at > patience) take_back(part);
    }
}

// The peer may go on answering greetings while the rail cannot connect for anything longer.
void Connection::give_up_on_refusals() {
    const unsigned patience = timeouts_of_refusals * worker_.engine.ticks_in_timeout();
    for (Lane* lane : lanes_.opened()) {
        const bool waits = lane->is_up() &&
                           !(lane->bulk_parts.empty() && lane->short_parts.empty()) &&
                           lane->stripe_ended_at + 1 < worker_.ticks;
        lane->refused_ticks = waits ? lane->refused_ticks + 1 : 0;
        if (lane->refused_ticks <= patience) continue;
        peer_->fail(
            fmt::format("answers over {}, but that rail has taken no data for it in {} s; check "
                        "that it can accept connections, and its `ulimit -n`",
                        peer_->describe(lane->pair),
                        in_seconds(timeouts_of_refusals * worker_.engine.timeout)));
    }
}

void Connection::take_back(Part& part) {
    if (!std::exchange(part.taken_back, true)) part.lane->link->endpoint->take_back(&part);
}

void Connection::close(bool tell_peer) {
    peer_->fail("cannot be reached, because this engine has closed");
    tells_peer_ = tell_peer;
    closing_until_ = Clock::time_point::min();
    activate();
}

void Connection::watch() {
    watched_ = true;
    report_loss();
}

void Connection::report_loss() {
    if (!peer_->has_failed() || !std::exchange(watched_, false) || !worker_.engine.reports_events)
        return;
    worker_.engine.events.post(
        {EventKinds::lost_peer, peer_->address().public_id(), 0, {}, peer_->status()});
}

// Takes it as far towards its end as it can go.
void Connection::wind_down() {
    if (state_ == State::open) {
        state_ = State::closing;
        report_loss();
        for (Binding& binding : bindings_) fail(binding, peer_->status());
        const bool can_confirm = parts_ != 0 && lanes_.any_up() && tells_peer_ && !peer_has_closed_;
        if (can_confirm) lanes_.mention(Kind::close);
        if (closing_until_ != Clock::time_point::min())
            closing_until_ = worker_.now + (can_confirm ? longest_closing : 0ms);
        // Already now, since the peer may be added again before it has confirmed.
        if (has_doubts()) worker_.engine.unconfirmed.add(peer_->address().engine, lanes_.session());
    }
    if (state_ == State::closing) {
        const bool settled = (peer_has_closed_ || window_.empty()) && posted_.empty();
        if (!settled && worker_.now < closing_until_) return;
        state_ = State::draining;
        if (!has_doubts()) {
            worker_.engine.unconfirmed.confirm({lanes_.session()});
        } else if (closing_until_ != Clock::time_point::min()) {
            lanes_.reset();  // an engine that closes lets its last messages go on
        }
    }
    abandon_parts();
    serve_flows();
    if (state_ == State::ended || parts_ != 0 || !flows_.empty()) return;
    state_ = State::ended;
    if (tells_peer_) lanes_.mention(Goodbye{is_clean()});
    lanes_.close();
    last_lane_ = nullptr;
}

// Whether a part in the window may yet take effect.
bool Connection::is_in_doubt(const Part& part) const {
    const bool changes_memory = part.type == Part::Type::batch || part.type == Part::Type::signal ||
                                part.type == Part::Type::stripe;
    return changes_memory && part.has_left && !peer_has_closed_ && !lanes_.peer_has_ended();
}

bool Connection::has_doubts() {
    bool any = false;
    window_.for_each([&](const Part& part) { any = any || is_in_doubt(part); });
    return any;
}

void Connection::abandon_parts() {
    window_.for_each([&](Part& part) {
        take_from_window(part, false);
        abandon(part, is_in_doubt(part));
    });
    for (Lane* lane : lanes_.opened()) {
        for (Part& part : lane->bulk_parts) {
            unqueue(part);
            leave_lease(part, false);
            abandon(part, false);
        }
    }
    while (Part* const part = paused_.pop_front()) {
        part->state = Part::State::loose;
        abandon(*part, false);
    }
    for (Part& part : posted_) take_back(part);
}

void Connection::abandon(Part& part, bool in_doubt) {
    if (part.type == Part::Type::withdrawal) {
        --withdrawals_;
        --part.binding->withdrawals;
        in_doubt = !lanes_.peer_has_ended();
        left_in_doubt_ = true;
    }
    if (Request* const request = part.request) {
        if (in_doubt && request->status.fault == Fault::cancelled) request->status = {};
        request->fail(peer_->status());
        if (in_doubt && !std::exchange(request->in_doubt, true)) {
            request->status.message += fmt::format(
                "; {} cannot take back what has left, so it may yet take effect at the peer",
                part.lane->rail->address.family);
        }
    }
    drop_if_unheld(part);
}

}  // namespace farside::rma
