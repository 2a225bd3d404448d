// How an Initiator gets over lanes that fail, and peers that do.

#include "rma/initiator.hpp"

namespace farside::rma {
namespace {

// A link that is reset loses messages, and may then work again without a word.
constexpr unsigned ticks_until_repeat = 4;
// A transfer that has failed may still have packets on their way, which must land before newer
// data.
constexpr unsigned ticks_for_last_packets = 2;

}  // namespace

void Initiator::watch(Peer& peer) {
    peer.watched = true;
    activate(peer);
}

void Initiator::greet_again(const Rail& rail) {
    for (const auto& [cookie, lane] : switchboard_.lanes) {
        if (lane->link.rail != &rail || !lane->peer->status().ok()) continue;
        lane->peer->lose(*lane, "our endpoint was replaced");
        lane->peer->ask(*lane);
        activate(*lane->peer);
    }
}

std::set<std::size_t> Initiator::tick() {
    for (const std::weak_ptr<Peer>& each : std::exchange(tended_, {})) {
        const std::shared_ptr<Peer> peer = each.lock();
        if (peer && (peer->tended = tend(*peer))) tended_.push_back(peer);
    }

    std::set<std::size_t> stuck;
    std::vector<std::uint64_t> failed;
    for (auto& [serial, flight] : flights_) {
        ++flight.ticks;
        // A caller to whom any failure is the end need not wait to have its buffer back.
        const bool let_go = !flight.failure.ok() ||
                            flight.operation->stream->fencing() == Stream::Fencing::each_peer;
        if (let_go && !flight.lane->peer->status().ok()) {
            failed.push_back(serial);
        } else if (!flight.failure.ok()) {
            if (flight.ticks > ticks_for_last_packets) failed.push_back(serial);
        } else if (const std::size_t progress = flight.lane->load.ended();
                   std::exchange(flight.lanes_progress, progress) != progress &&
                   progress - flight.lanes_progress_at_launch <= LaneLoad::most_transfers) {
            // It may only have been waiting for its turn.
            flight.ticks = 1;
        } else if (flight.ticks >= switchboard_.ticks_in_timeout()) {
            stuck.insert(flight.lane->pair.ours);
        }
    }
    for (const std::uint64_t serial : failed) issue_again(serial);
    return stuck;
}

bool Initiator::tend(Peer& peer) {
    if (!peer.status().ok()) return false;
    const bool expecting =
        peer.watched || !peer.queue.empty() || !peer.conversation.empty() || peer.transfers != 0;
    if (expecting && std::ranges::none_of(peer.lanes(), &Lane::is_up)) quickest_lane(peer);
    const bool in_doubt = peer.check_lanes(expecting);
    const unsigned stall = peer.conversation.count_stall();
    if (!peer.status().ok() || peer.epoch() != peer.rerouted_at_epoch) {
        activate(peer);
    } else if (stall != 0 && stall % ticks_until_repeat == 0) {
        send_again(peer, true);
    }
    return std::exchange(peer.used_since_tick, false) || expecting || in_doubt;
}

Lane* Initiator::quickest_lane(Peer& peer) const {
    return Route::find(peer, {}, {registrar_.distances().from_home()}).messages;
}

// The target knows the requests that it has seen, so it does no harm to repeat one.
void Initiator::send_again(Peer& peer, bool stalled) const {
    if (peer.conversation.empty()) return;
    Lane* const spare = quickest_lane(peer);
    peer.conversation.for_each([&](std::uint64_t number, Conversation::Pending& request) {
        if (request.lane->is_up()) {
            if (stalled && request.lane->silence <= 1) transmit(number, request, true);
            return;
        }
        if (spare == nullptr) return;
        if (request.stripe.bytes != 0) {
            request.lane->load.on_cancel(request.stripe.bytes);
            spare->load.on_start(request.stripe.bytes, Clock::now());
        }
        request.lane = spare;
        transmit(number, request, true);
    });
}

void Initiator::issue_again(std::uint64_t serial) {
    const Flight& flight = flights_.at(serial);
    const std::shared_ptr<Operation> operation = flight.operation;
    Peer& peer = *flight.lane->peer;
    if (!peer.status().ok() || keeps_failing(*operation)) {
        land(serial, Status(peer.status().ok() ? flight.failure : peer.status()));
        return;
    }
    operation->work.layout.put_back(flight.stripe);
    if (std::exchange(operation->issued, false)) peer.queue_first(operation);
    activate(peer);
    land(serial, {});
}

// Lanes that answer while its transfers fail leave only the operation to blame. A peer that is lost
// is found out first, and gives a better message.
bool Initiator::keeps_failing(Operation& operation) const {
    const Clock::time_point now = Clock::now();
    operation.failing_since = operation.failing_since.value_or(now);
    return now - *operation.failing_since > switchboard_.timeout;
}

}  // namespace farside::rma
