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

std::size_t room_on(const Lane& lane) { return lane.max_message - Message::overhead; }

Protocol choose(const RemoteRegion& region, const Route& route, const Shape& shape) {
    if (shape.from_device || region.key().backing == Backing::device) return Protocol::rdma;
    if (region.mapped() != nullptr) return Protocol::direct;
    if (route.transfers.empty()) return Protocol::software;
    if (route.transfers[0]->link.rail->info().within_host) {
        // A system call for each small piece would cost more than packing them.
        const bool packs = shape.pieces > 1 && shape.piece_bytes < KiB;
        return packs || region.cross_memory_forbidden ? Protocol::software : Protocol::cross_memory;
    }
    const bool fits = shape.piece_bytes < usual_message &&
                      shape.piece_bytes <= Batch::longest_piece(room_on(*route.messages));
    return fits ? Protocol::software : Protocol::rdma;
}

// Adds as many pieces as fit in it and in its reply. One that could travel whole is not cut, since
// it may be a word that others watch.
void add_pieces(Batch& batch, Work& work, std::size_t longest) {
    const std::uint64_t region = work.region->key().region;
    while (!work.layout.finished()) {
        Piece piece = work.layout.rest();
        piece.bytes = std::min(piece.bytes, longest);
        if (!batch.try_add(region, Record::transfer(work.write, piece), piece.local)) return;
        work.layout.advance(piece.bytes);
    }
}

bool try_add(Batch& batch, const WordUpdate& update) {
    return batch.try_add(update.region->key().region, update.record(), update.old);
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
    return {operation.device_distances, operation.device.get()};
}

Path Initiator::explain(RemoteRegion& region, std::size_t bytes, bool is_atomic) {
    const Route& route = region.route({registrar_.distances().from_home()});
    Path path{choose(region, route, {.piece_bytes = bytes}), {}};
    if (is_atomic && path.protocol != Protocol::direct) path.protocol = Protocol::software;
    const bool transfers =
        path.protocol == Protocol::rdma || path.protocol == Protocol::cross_memory;
    for (const Lane* lane : transfers ? route.transfers : std::vector{route.messages}) {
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
        send(operation, *operation->batch, *route.messages);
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
    const Protocol protocol = choose(
        region, route, {work.layout.pieces(), operation->piece_bytes, origin.device != nullptr});
    if (protocol == Protocol::direct) {
        work.layout.copy_through(region.mapped(), work.write);
        return true;
    }
    if (protocol == Protocol::software || operation->in_software) {
        return issue_messages(operation, *route.messages);
    }
    if (!route.transfers_possible) {
        throw Error(Fault::unsupported,
                    "a device's memory needs RDMA, and no lane has both sides' memory registered");
    }
    operation->used_transfers = true;
    return !route.transfers.empty() && borrow(region, route) && issue_transfers(operation, route);
}

bool Initiator::borrow(RemoteRegion& region, const Route& route) {
    if (region.on_loan()) return true;
    if (!region.borrowing() && region.peer().conversation.has_room())
        region.borrow(*route.messages);
    return false;
}

bool Initiator::issue_messages(const std::shared_ptr<Operation>& operation, Lane& lane) {
    Work& work = operation->work;
    while (lane.peer->conversation.has_room()) {
        Batch batch(room_on(lane));
        if (operation->transferring()) add_pieces(batch, work, Batch::longest_piece(room_on(lane)));
        const bool last = !operation->transferring() || work.layout.finished();
        // A signal can follow its data at once if they all go the same way, in order.
        const bool in_order = !operation->transferring() || !operation->used_transfers;
        if (last && in_order && work.update && &work.update->region->peer() == lane.peer &&
            try_add(batch, *work.update)) {
            operation->next_region.reset();
        }
        send(operation, batch, lane);
        if (!last) continue;
        if (!operation->used_transfers) operation->source_is_free = true;
        return true;
    }
    return false;
}

void Initiator::send(const std::shared_ptr<Operation>& operation, Batch& batch, Lane& lane) {
    Peer& peer = *lane.peer;
    const std::uint64_t number = peer.conversation.next();
    std::vector<os::Bytes> destinations = batch.take_destinations();
    // A reply is never late, and brings the earlier receipts.
    const bool awaited = operation->prompt || !destinations.empty();
    const bool prompt =
        peer.conversation.add({operation, operation->region, std::move(destinations)}, awaited);
    peer.send(lane, Records{{number}, prompt, batch.records()});
    peer.last_lane = &lane;
    operation->last_request = number;
    ++operation->in_flight;
    moved_ = true;
}

void Initiator::remind(Peer& peer) {
    const std::uint64_t number = peer.conversation.next();
    peer.send(*peer.last_lane, Records{{number}, peer.conversation.add({}, true), {}});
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

        const Key::OnRail& remote = *region.key().on(lane.pair.theirs);
        const Transfer transfer{
            operation->work.write,
            chunk,
            registered ? operation->local->on_rails[lane.pair.ours]->descriptor : nullptr,
            remote.base + piece.offset,
            remote.key,
            next_serial_};
        switch (lane.link.rail->transfer(lane.link.destination, transfer)) {
            case Post::retry:
                return false;
            case Post::forbidden:
                region.cross_memory_forbidden = true;
                return issue(operation);
            case Post::posted:
                launch(operation, lane, chunk.size());
                break;
            case Post::done:
                copied += transfer.local.size();
                moved_ = true;
        }
        layout.advance(transfer.local.size());
    }
    return true;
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
