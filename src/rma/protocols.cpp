// The ways in which an Initiator moves data, and its choice between them.

#include <algorithm>
#include <cmath>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "rma/initiator.hpp"

namespace farside::rma {
namespace {

// The engine serves nobody while it registers a local buffer.
constexpr std::size_t largest_pin = 64 * MiB;

struct Shape {
    std::size_t pieces = 1;
    std::size_t piece_bytes = 0;
    bool from_device = false;
};

Protocol choose(const RemoteRegion& region, const Route& route, const Shape& shape) {
    if (shape.from_device || region.key().backing == Backing::device) return Protocol::rdma;
    if (region.mapped() != nullptr) return Protocol::direct;
    if (route.transfers.empty() || !route.transfers[0]->transfers || region.key().rails.empty())
        return Protocol::software;
    if (route.transfers[0]->link.rail->info().within_host) {
        // A system call for each small piece would cost more than packing them.
        const bool packs = shape.pieces > 1 && shape.piece_bytes < KiB;
        return packs || region.cross_memory_forbidden ? Protocol::software : Protocol::cross_memory;
    }
    const bool fits = shape.piece_bytes < usual_message &&
                      shape.piece_bytes <= Batch::longest_piece(region.peer().batch_room());
    return fits ? Protocol::software : Protocol::rdma;
}

// Adds as many pieces as fit in it and in its reply. One that could travel whole is not cut, since
// it may be a word that others watch.
void add_pieces(Batch& batch, Work& work, std::size_t longest) {
    const std::uint64_t region = work.region->key().region;
    if (work.factor) longest = align_down(longest, Factor::longest);
    while (!work.layout.finished()) {
        Piece piece = work.layout.rest();
        piece.bytes = std::min(piece.bytes, longest);
        if (!batch.try_add(region, work.record_of(piece), piece.local)) return;
        work.layout.advance(piece.bytes);
    }
}

bool try_add(Batch& batch, const WordUpdate& update) {
    return batch.try_add(update.region->key().region, update.record(), update.old);
}

Conversation::Pending request_for(const std::shared_ptr<Operation>& operation,
                                  const Piece& stripe) {
    const Work& work = operation->work;
    Buffer staged;
    Piece in_host_memory = stripe;
    if (work.staging != nullptr) {
        staged = Buffer(stripe.bytes);
        in_host_memory.local = staged.data();
        if (work.write)
            work.staging->read(staged.data(), static_cast<std::byte*>(stripe.local), stripe.bytes);
    }
    return {operation, operation->region,
            Batch::of_stripe(operation->region->key().region, work.write, in_host_memory), stripe,
            std::move(staged)};
}

// For the next stripe of `rest` bytes: the lane with room that would end it first. Null if it is
// better to wait, because a full lane would end all the rest before that.
Lane* choose_lane(std::span<Lane* const> lanes, std::size_t rest) {
    Lane* best = nullptr;
    double soonest = HUGE_VAL;
    for (Lane* lane : lanes) {
        const bool has_room = lane->load.has_room(lanes.size() > 1);
        if (!has_room && !lane->load.measured()) continue;
        const double seconds =
            lane->load.seconds_for(has_room ? std::min(rest, lane->load.stripe()) : rest);
        if (seconds >= soonest) continue;
        soonest = seconds;
        best = has_room ? lane : nullptr;
    }
    return best;
}

}  // namespace

Route::Origin Initiator::origin_of(const Operation& operation) const {
    if (operation.device == nullptr) return {registrar_.distances().from_home()};
    return {operation.device->distances, operation.device};
}

Path Initiator::explain(RemoteRegion& region, std::size_t bytes) {
    const Route& route = region.route({registrar_.distances().from_home()});
    Path path{choose(region, route, {.piece_bytes = bytes}), {}};
    const bool striped = path.protocol == Protocol::software
                             ? bytes >= usual_message && !route.transfers.empty()
                             : path.protocol != Protocol::direct;
    for (const Lane* lane : striped ? route.transfers : std::vector{route.messages}) {
        path.lanes.push_back(region.peer().describe(*lane));
    }
    return path;
}

bool Initiator::issue(const std::shared_ptr<Operation>& operation) {
    RemoteRegion& region = *operation->region;
    Work& work = operation->work;
    const Route::Origin origin = origin_of(*operation);
    const Route& route = region.route(origin);
    if (route.messages == nullptr) return false;
    if (operation->is_batch) {
        if (!region.peer().conversation.has_room()) return false;
        send({operation, operation->region, std::move(*operation->batch)}, *route.messages);
        operation->batch.reset();
        return true;
    }
    if (operation->only_borrows) return route.settled && borrow(region, route);

    if (!operation->transferring()) {
        if (region.mapped() == nullptr) return issue_messages(operation, *route.messages);
        if (work.update) work.update->apply_through(region.mapped());
        return true;
    }
    if (operation->piece_bytes == 0) return true;
    return issue_data(operation, route, origin.device != nullptr);
}

bool Initiator::issue_data(const std::shared_ptr<Operation>& operation, const Route& route,
                           bool from_device) {
    RemoteRegion& region = *operation->region;
    Work& work = operation->work;
    if (work.factor) return issue_messages(operation, *route.messages);
    if (work.staging != nullptr && region.key().backing != Backing::device) {
        if (!operation->device) return issue_stripes(operation, route);
        if (!route.transfers_possible) {
            operation->device.reset();
            return issue(operation);
        }
    }
    const Protocol protocol =
        choose(region, route, {work.layout.pieces(), operation->piece_bytes, from_device});
    if (protocol == Protocol::direct) {
        work.layout.copy_through(region.mapped(), work.write);
        return true;
    }
    if (protocol == Protocol::software || operation->in_software) {
        return operation->piece_bytes < usual_message ? issue_messages(operation, *route.messages)
                                                      : issue_stripes(operation, route);
    }
    if (!route.transfers_possible || (work.staging != nullptr && !operation->device)) {
        throw Error(
            Fault::unsupported,
            "a device's memory needs RDMA, and no working lane has both sides' memory registered");
    }
    operation->striped = true;
    return !route.transfers.empty() && borrow(region, route) && issue_transfers(operation, route);
}

bool Initiator::borrow(RemoteRegion& region, const Route& route) {
    if (region.on_loan()) return true;
    if (!region.borrowing() && region.peer().conversation.has_room()) {
        region.on_loan_asked();
        send({nullptr, region.shared_from_this(), Batch()}, *route.messages);
    }
    return false;
}

bool Initiator::issue_messages(const std::shared_ptr<Operation>& operation, Lane& lane) {
    Work& work = operation->work;
    while (lane.peer->conversation.has_room()) {
        const std::size_t room = lane.peer->batch_room();
        Batch batch(room);
        if (operation->transferring()) add_pieces(batch, work, Batch::longest_piece(room));
        const bool last = !operation->transferring() || work.layout.finished();
        // A signal can follow its data at once if they all go the same way, in order.
        const bool in_order = !operation->transferring() || !operation->striped;
        if (last && in_order && work.update && &work.update->region->peer() == lane.peer &&
            try_add(batch, *work.update)) {
            operation->next_region.reset();
        }
        send({operation, operation->region, std::move(batch)}, lane);
        if (!last) continue;
        if (!operation->striped) operation->source_is_free = true;
        return true;
    }
    return false;
}

bool Initiator::issue_stripes(const std::shared_ptr<Operation>& operation, const Route& route) {
    Work& work = operation->work;
    Peer& peer = operation->region->peer();
    const std::span<Lane* const> lanes =
        route.transfers.empty() ? std::span(&route.messages, 1) : std::span(route.transfers);
    operation->striped = true;
    for (std::size_t copied = 0; !work.layout.finished();) {
        Piece stripe = work.layout.rest();
        Lane* const lane = choose_lane(lanes, stripe.bytes);
        // A poll in between lets the rail use one buffer again, which is still in the cache.
        if (lane == nullptr || !peer.conversation.has_room() || copied >= LaneLoad::smallest_stripe)
            return false;
        stripe.bytes = std::min({stripe.bytes, align_down(Batch::longest_piece(peer.room()), 64),
                                 lanes.size() > 1 ? lane->load.stripe() : SIZE_MAX});
        Conversation::Pending request = request_for(operation, stripe);
        lane->load.on_start(stripe.bytes, Clock::now());
        send(std::move(request), *lane);
        work.layout.advance(stripe.bytes);
        if (work.write) copied += stripe.bytes;
    }
    return true;
}

void Initiator::send(Conversation::Pending request, Lane& lane) {
    Conversation& conversation = lane.peer->conversation;
    const std::uint64_t number = conversation.next();
    Operation* const operation = request.operation.get();
    // A reply is never late, and brings the earlier receipts.
    const bool awaited =
        operation == nullptr || operation->prompt || !request.batch.destinations().empty();
    request.lane = lane.peer->last_lane = &lane;
    const bool prompt = conversation.add(std::move(request), awaited);
    transmit(number, conversation.newest(), prompt);
    moved_ = true;
    if (operation == nullptr) return;
    operation->last_request = number;
    ++operation->in_flight;
}

void Initiator::transmit(std::uint64_t number, const Conversation::Pending& request, bool prompt) {
    Peer& peer = *request.lane->peer;
    const Request numbered{number, static_cast<std::uint8_t>(number - peer.conversation.oldest())};
    if (request.region && !request.operation) {
        peer.send(*request.lane, request.region->loan_request(numbered));
        return;
    }
    const Piece& stripe = request.stripe;
    const void* const source =
        request.staged.data() != nullptr ? request.staged.data() : stripe.local;
    const ByteView data(static_cast<const std::byte*>(source),
                        request.batch.destinations().empty() ? stripe.bytes : 0);
    peer.send(*request.lane, Records{numbered, prompt, stripe.bytes != 0}, request.batch.records(),
              data);
}

void Initiator::remind(Peer& peer) {
    Lane* const lane = peer.last_lane->is_up() ? peer.last_lane : quickest_lane(peer);
    if (lane != nullptr) send({nullptr, nullptr, Batch()}, *lane);
}

bool Initiator::issue_transfers(const std::shared_ptr<Operation>& operation, const Route& route) {
    Layout& layout = operation->work.layout;
    RemoteRegion& region = *operation->region;
    for (std::size_t copied = 0; !layout.finished();) {
        const Piece piece = layout.rest();
        const os::Bytes buffer(static_cast<std::byte*>(piece.local), piece.bytes);
        const bool shared = route.transfers.size() > 1;
        Lane* const chosen = choose_lane(route.transfers, piece.bytes);
        // While the CPU copies, it serves nobody.
        if (chosen == nullptr || copied >= LaneLoad::largest_stripe) return false;
        Lane& lane = *chosen;
        const RailInfo& rail = lane.link.rail->info();
        const os::Bytes chunk =
            buffer.first(std::min({buffer.size(), rail.max_transfer,
                                   shared ? lane.load.stripe() : LaneLoad::largest_stripe}));
        const bool registered = rail.needs_descriptors || operation->device != nullptr;
        if (registered && !register_buffer(*operation, buffer, chunk)) return issue(operation);
        // As late as can be, since this process may be stopped at any moment.
        if (!region.on_loan()) return false;

        const Piece stripe{chunk.data(), piece.offset, chunk.size()};
        switch (post(*operation, lane, stripe, registered)) {
            case Post::retry:
                return false;
            case Post::forbidden:
                region.cross_memory_forbidden = true;
                return issue(operation);
            case Post::posted:
                launch(operation, lane, stripe);
                break;
            case Post::done:
                copied += stripe.bytes;
                moved_ = true;
        }
        layout.advance(stripe.bytes);
    }
    return true;
}

Post Initiator::post(Operation& operation, Lane& lane, const Piece& stripe, bool registered) const {
    const Key::OnRail& remote = *operation.region->key().on(lane.pair.theirs);
    try {
        return lane.link.rail->transfer(
            lane.link.destination,
            {operation.work.write,
             {static_cast<std::byte*>(stripe.local), stripe.bytes},
             registered ? operation.local->on_rails[lane.pair.ours]->descriptor : nullptr,
             remote.base + stripe.offset,
             remote.key,
             next_serial_});
    } catch (const Error& error) {
        lane.peer->lose(lane, error.what());
        if (keeps_failing(operation)) throw;
        return Post::retry;
    }
}

// If it cannot be registered, the rails' own buffers carry it instead.
bool Initiator::register_buffer(Operation& operation, os::Bytes buffer, os::Bytes chunk) {
    if (operation.local && os::contains(operation.local->range, chunk)) return true;
    if (const LocalRegion* device = registrar_.devices().find(buffer)) {
        operation.local = device->registration;
        return true;
    }
    try {
        operation.local = registrar_.cache().for_buffer(
            buffer.first(std::min(buffer.size(), largest_pin)), !operation.work.write);
        return true;
    } catch (const Error&) {
        if (operation.device != nullptr || operation.region->key().backing == Backing::device)
            throw;
        operation.in_software = true;
        return false;
    }
}

}  // namespace farside::rma
