#include "rma/initiator.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "transport/shm/access.hpp"

namespace farside::rma {
namespace {

bool scatter(ByteView data, const std::vector<os::Bytes>& destinations) {
    std::size_t expected = 0;
    for (const os::Bytes to : destinations) expected += to.size();
    if (data.size() != expected) return false;
    for (const os::Bytes to : destinations) {
        shm::copy(to.data(), data.data(), to.size());
        data = data.subspan(to.size());
    }
    return true;
}

}  // namespace

void Initiator::start_ready(Stream& stream) {
    while (const std::shared_ptr<Operation> operation = stream.next_ready()) start(operation);
}

void Initiator::start(const std::shared_ptr<Operation>& operation) {
    Peer& peer = operation->region->peer();
    operation->issued = false;
    peer.queue.push_back(operation);
    activate(peer);
}

void Initiator::activate(Peer& peer) {
    if (!std::exchange(peer.active, true)) active_.push_back(peer.shared_from_this());
}

bool Initiator::advance() {
    // By index, because an operation that ends may start others.
    for (std::size_t i = 0; i < active_.size(); ++i) advance(*active_[i]);  // NOLINT(*-convert)
    std::erase_if(active_, [](const auto& peer) { return !(peer->active = !peer->queue.empty()); });
    return std::exchange(moved_, false);
}

void Initiator::advance(Peer& peer) {
    if (closed_) peer.fail("cannot be reached, because this engine has closed");
    peer.check_deadlines();
    if (!peer.status().ok()) abandon_requests(peer);
    while (!peer.queue.empty()) {
        const std::shared_ptr<Operation> operation = peer.queue.front();
        operation->fail(operation->region->status());
        operation->fail(peer.status());
        try {
            if (operation->status.ok() && !issue(operation)) return;
        } catch (const Error& error) {
            operation->fail({error.status().fault, peer.name() + ": " + error.what()});
        }
        peer.queue.pop_front();
        operation->issued = moved_ = true;
        settle(operation);
    }
}

// Transfers are left to end by themselves, since a rail may still be using their buffers.
void Initiator::abandon_requests(Peer& peer) {
    for (const auto& [loan, region] : peer.regions) region->fail(peer.status());
    if (peer.requests == 0) return;
    std::vector<std::uint64_t> serials;
    for (const auto& [serial, flight] : flights_) {
        if (flight.lane->peer == &peer && !flight.is_transfer()) serials.push_back(serial);
    }
    for (const std::uint64_t serial : serials) land(serial, peer.status());
}

void Initiator::settle(const std::shared_ptr<Operation>& operation) {
    if (!operation->issued || operation->in_flight != 0) return;
    operation->source_is_free = true;
    operation->local.reset();
    operation->device.reset();
    operation->region = std::move(operation->next_region);
    if (operation->region && operation->status.ok()) {
        operation->work.region = nullptr;
        start(operation);
        return;
    }
    operation->region.reset();
    const std::shared_ptr<Stream> stream = std::move(operation->stream);
    if (!operation->status.ok()) stream->note_failure(operation->status);
    operation->done = true;
    start_ready(*stream);
}

Initiator::Flight& Initiator::launch(const std::shared_ptr<Operation>& operation, Lane& lane,
                                     std::size_t transfer_bytes) {
    Flight& flight = flights_[next_serial_++];
    flight.operation = operation;
    flight.lane = &lane;
    flight.transfer_bytes = transfer_bytes;
    if (operation) {
        ++operation->in_flight;
        flight.region = operation->region;
    }
    if (flight.is_transfer()) {
        lane.load.on_start(transfer_bytes, Clock::now());
        flight.region->on_transfer_started();
    } else {
        ++lane.peer->requests;
    }
    moved_ = true;
    return flight;
}

void Initiator::land(std::uint64_t serial, const Status& status) {
    Flight flight = std::move(flights_.extract(serial).mapped());
    flight.local.reset();
    if (flight.is_transfer()) {
        flight.lane->load.on_end(flight.transfer_bytes, Clock::now());
        flight.region->on_transfer_ended();
    } else {
        --flight.lane->peer->requests;
    }
    if (!flight.operation) return;
    --flight.operation->in_flight;
    flight.operation->fail(status);
    settle(flight.operation);
}

void Initiator::receive(const Message& message, const os::Fd& file) {
    const auto found = board_.lanes.find(message.to);
    if (found == board_.lanes.end()) return;
    Lane& lane = *found->second;
    const std::shared_ptr<Peer> peer = lane.peer->shared_from_this();
    if (const auto* reply = std::get_if<Reply>(&message.body)) {
        on_reply(lane, *reply, file);
    } else if (const auto* welcome = std::get_if<Welcome>(&message.body)) {
        peer->on_welcome(lane, welcome->token);
    } else if (const auto* recall = std::get_if<Recall>(&message.body)) {
        const auto region = peer->regions.find(recall->loan);
        if (region != peer->regions.end()) region->second->fail(refusal_by(*peer, Fault::revoked));
    } else if (std::holds_alternative<Closing>(message.body)) {
        peer->lose(lane, "it has closed its engine");
        activate(*peer);
    }
}

void Initiator::on_reply(const Lane& lane, const Reply& reply, const os::Fd& file) {
    const auto found = flights_.find(reply.serial);
    if (found == flights_.end() || found->second.lane != &lane || found->second.is_transfer())
        return;
    const Flight& flight = found->second;
    Status status;
    if (reply.fault != Fault::none) {
        status = refusal_by(*lane.peer, reply.fault);
        flight.region->fail(status);
    } else if (!flight.operation) {
        constexpr std::uint64_t longest_term = 1'000'000'000;
        flight.region->on_loan_granted(
            std::chrono::milliseconds(std::min(reply.value, longest_term)), file);
    } else if (!scatter(reply.data, flight.destinations)) {
        status = {Fault::malformed, lane.peer->name() + " sent a reply of the wrong size"};
    } else if (const Work& work = flight.operation->work; work.region == nullptr && work.update) {
        work.update->atomic.deliver(reply.value, work.update->old);
    }
    land(reply.serial, status);
}

void Initiator::on_transfer(std::uint64_t serial, std::string_view error) {
    const auto found = flights_.find(serial);
    if (found == flights_.end()) return;
    const Lane& lane = *found->second.lane;
    land(serial, error.empty()
                     ? Status{}
                     : Status{Fault::unreachable,
                              fmt::format("a transfer with {} failed on {}: {}", lane.peer->name(),
                                          lane.peer->describe(lane), error)});
}

void Initiator::lose(Link link, std::string_view why) {
    for (const auto& [cookie, lane] : board_.lanes) {
        if (lane->link != link) continue;
        lane->peer->lose(*lane, why);
        activate(*lane->peer);
    }
}

void Initiator::drop(Peer& peer, std::string_view why) {
    peer.fail(why);
    activate(peer);
    advance();
}

void Initiator::close() {
    for (const auto& [cookie, lane] : board_.lanes) {
        lane->state = Lane::State::failed;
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
