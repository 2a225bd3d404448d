#include "rma/initiator.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "transport/shm/access.hpp"

namespace farside::rma {
namespace {

bool scatter(ByteView data, std::span<const os::Bytes> destinations) {
    std::size_t expected = 0;
    for (const os::Bytes to : destinations) expected += to.size();
    if (data.size() != expected) return false;
    for (const os::Bytes to : destinations) {
        shm::copy(to.data(), data.data(), to.size());
        data = data.subspan(to.size());
    }
    return true;
}

Status copy_to_gpu(const Conversation::Pending& request) {
    try {
        request.operation->work.staging->write(static_cast<std::byte*>(request.stripe.local),
                                               request.staged.data(), request.stripe.bytes);
        return {};
    } catch (const Error& error) {
        return error.status();
    }
}

}  // namespace

void Initiator::start_ready(Stream& stream) {
    while (const std::shared_ptr<Operation> operation = stream.next_ready()) {
        ++operations_;
        start(operation);
    }
    if (stream.held()) hurry(stream);
}

void Initiator::hurry(Stream& stream) {
    while (Operation* const operation = stream.next_to_hurry()) {
        operation->hurried = true;
        if (std::exchange(operation->prompt, true) || operation->done || !operation->last_request)
            continue;
        Peer& peer = operation->region->peer();
        peer.conversation.await(*operation->last_request);
        activate(peer);
    }
}

void Initiator::start(const std::shared_ptr<Operation>& operation) {
    Peer& peer = operation->region->peer();
    operation->issued = false;
    if (operation->overtakes) {
        peer.queue_first(operation);
    } else {
        peer.queue.push_back(operation);
    }
    activate(peer);
}

void Initiator::activate(Peer& peer) {
    if (!std::exchange(peer.active, true)) active_.push_back(peer.shared_from_this());
    if (!std::exchange(peer.tended, true)) tended_.push_back(peer.weak_from_this());
    peer.used_since_tick = true;
}

bool Initiator::advance() {
    // By index, because an operation that ends may start others.
    for (std::size_t i = 0; i < active_.size(); ++i) advance(*active_[i]);  // NOLINT(*-convert)
    std::erase_if(active_, [](const auto& peer) {
        peer->active = !peer->queue.empty() || peer->conversation.needs_reminder();
        return !peer->active;
    });
    return std::exchange(moved_, false);
}

void Initiator::advance(Peer& peer) {
    if (closed_) peer.fail("cannot be reached, because this engine has closed");
    if (!peer.status().ok()) abandon_requests(peer);
    if (std::exchange(peer.rerouted_at_epoch, peer.epoch()) != peer.epoch())
        send_again(peer, false);
    while (!peer.queue.empty()) {
        const std::shared_ptr<Operation> operation = peer.queue.front();
        operation->fail(operation->region->status());
        operation->fail(peer.status());
        try {
            if (operation->status.ok() && !issue(operation)) break;
        } catch (const Error& error) {
            operation->fail({error.fault(), peer.name() + ": " + error.what()});
        }
        peer.queue.pop_front();
        operation->issued = moved_ = true;
        settle(operation);
    }
    if (peer.conversation.needs_reminder() && peer.conversation.has_room()) remind(peer);
}

// Transfers end later, since a rail may still be using their buffers.
void Initiator::abandon_requests(Peer& peer) {
    for (const auto& [loan, region] : peer.regions) region->fail(peer.status());
    Conversation& conversation = peer.conversation;
    while (const auto request = conversation.take(conversation.oldest())) {
        if (request->operation) end_part(request->operation, peer.status());
    }
}

void Initiator::settle(const std::shared_ptr<Operation>& operation) {
    if (!operation->issued || operation->in_flight != 0) return;
    operation->source_is_free = true;
    operation->local.reset();
    operation->device.reset();
    operation->region = std::move(operation->next_region);
    if (operation->region && operation->status.ok()) {
        operation->work.region = nullptr;
        operation->overtakes = true;  // the target is waiting for this signal
        start(operation);
        return;
    }
    operation->region.reset();
    operation->batch.reset();
    const std::shared_ptr<Stream> stream = std::move(operation->stream);
    stream->on_done(*operation);
    --operations_;
    operation->done = true;
    start_ready(*stream);
}

void Initiator::end_part(const std::shared_ptr<Operation>& operation, const Status& status) {
    --operation->in_flight;
    operation->fail(status);
    settle(operation);
}

void Initiator::launch(const std::shared_ptr<Operation>& operation, Lane& lane,
                       const Piece& stripe) {
    flights_[next_serial_++] = {operation, &lane, stripe,           operation->local,
                                {},        0,     lane.load.ended()};
    ++operation->in_flight;
    ++lane.peer->transfers;
    lane.load.on_start(stripe.bytes, Clock::now());
    operation->region->on_transfer_started();
    moved_ = true;
}

void Initiator::land(std::uint64_t serial, const Status& status) {
    Flight flight = std::move(flights_.extract(serial).mapped());
    flight.local.reset();
    --flight.lane->peer->transfers;
    if (flight.failure.ok()) flight.lane->load.on_end(flight.stripe.bytes, Clock::now());
    flight.operation->region->on_transfer_ended();
    end_part(flight.operation, status);
}

void Initiator::receive(const Message& message, const os::Fd& file) {
    const Receipt& receipt = message.receipt;
    if (const auto found = switchboard_.lanes.find(receipt.cookie);
        found != switchboard_.lanes.end() && receipt.applied != 0) {
        const std::shared_ptr<Peer> peer = found->second->peer->shared_from_this();
        hear(*found->second, message.window);
        for (unsigned left = receipt.applied; left != 0; left &= left - 1)
            on_answer(*peer, {receipt.first + static_cast<unsigned>(std::countr_zero(left))}, {},
                      {});
    }

    const auto found = switchboard_.lanes.find(message.to);
    if (found == switchboard_.lanes.end()) return;
    Lane& lane = *found->second;
    const std::shared_ptr<Peer> peer = lane.peer->shared_from_this();
    if (const auto* reply = std::get_if<Reply>(&message.body)) {
        on_answer(*peer, *reply, message.payload, file);
    } else if (const auto* welcome = std::get_if<Welcome>(&message.body)) {
        peer->on_welcome(lane, *welcome);
    } else if (const auto* recall = std::get_if<Recall>(&message.body)) {
        const auto region = peer->regions.find(recall->loan);
        if (region != peer->regions.end()) region->second->fail(refusal_by(*peer, Fault::revoked));
    } else if (std::holds_alternative<Closing>(message.body)) {
        peer->fail("has closed its engine");
    }
    hear(lane, message.window);
}

void Initiator::hear(Lane& lane, std::size_t window) {
    Peer& peer = *lane.peer;
    peer.hear(lane);
    peer.conversation.set_window(window);
    if (peer.epoch() != peer.rerouted_at_epoch || !peer.status().ok()) activate(peer);
}

void Initiator::on_answer(Peer& peer, const Reply& reply, ByteView fetched, const os::Fd& file) {
    const std::optional<Conversation::Pending> request = peer.conversation.take(reply.number);
    if (!request || !request->region) return;
    if (request->stripe.bytes != 0) request->lane->load.on_end(request->stripe.bytes, Clock::now());
    Status status;
    if (reply.fault != Fault::none) {
        status = refusal_by(peer, reply.fault);
        if (reply.value == request->region->key().region) request->region->fail(status);
    } else if (!request->operation) {
        constexpr std::uint64_t longest_term = 1'000'000'000;
        request->region->on_loan_granted(
            std::chrono::milliseconds(std::min(reply.value, longest_term)), file);
    } else if (!scatter(fetched, request->batch.destinations())) {
        status = {Fault::malformed, peer.name() + " sent a reply of the wrong size"};
    } else if (request->staged.data() != nullptr && !fetched.empty()) {
        status = copy_to_gpu(*request);
    }
    if (request->operation) end_part(request->operation, status);
}

void Initiator::on_transfer(std::uint64_t serial, std::string_view error) {
    const auto found = flights_.find(serial);
    if (found == flights_.end()) return;
    Flight& flight = found->second;
    Peer& peer = *flight.lane->peer;
    if (error.empty()) {
        flight.operation->failing_since.reset();
        // A socket needs the peer's process for that, and a Hello would wait behind the data.
        if (flight.lane->link.rail->info().lingers) {
            peer.hear(*flight.lane);
            activate(peer);
        }
        land(serial, {});
        return;
    }
    flight.failure = {Fault::unreachable,
                      fmt::format("a transfer with {} failed on {}: {}", peer.name(),
                                  peer.describe(*flight.lane), error)};
    flight.ticks = 0;
    flight.lane->load.on_cancel(flight.stripe.bytes);
    peer.lose(*flight.lane, error);
    activate(peer);
    if (!peer.status().ok()) land(serial, Status(peer.status()));
}

void Initiator::lose(Link link, std::string_view why) {
    for (const auto& [cookie, lane] : switchboard_.lanes) {
        if (lane->link != link) continue;
        const std::uint64_t epoch = lane->peer->epoch();
        lane->peer->lose(*lane, why);
        if (lane->peer->epoch() != epoch || !lane->peer->status().ok()) activate(*lane->peer);
    }
}

void Initiator::drop(Peer& peer) {
    peer.fail("was dropped; add it again");
    activate(peer);
    advance();
}

void Initiator::close(bool tell_peers) {
    for (const auto& [cookie, lane] : switchboard_.lanes) {
        // A goodbye returns our loans, which the peer would otherwise have to wait out.
        Peer& peer = *lane->peer;
        if (tell_peers && lane->is_up() && peer.transfers == 0 && peer.conversation.empty())
            peer.send(*lane, Goodbye{});
        lane->state = Lane::State::failed;
        lane->token = 0;
        activate(*lane->peer);
    }
    closed_ = true;
    advance();
}

void Initiator::abandon_transfers() {
    while (!flights_.empty()) {
        const auto& [serial, flight] = *flights_.begin();
        land(serial, Status(flight.lane->peer->status()));
        advance();
    }
}

}  // namespace farside::rma
