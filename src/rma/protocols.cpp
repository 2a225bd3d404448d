// The ways in which an Initiator moves data, and its choice between them.

#include <algorithm>
#include <cmath>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "rma/initiator.hpp"

namespace farside::rma {
namespace {

// This bounds what a target must buffer.
constexpr std::size_t most_requests_per_peer = 32;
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
    if (route.transfers.empty()) return Protocol::software;
    if (route.transfers[0]->link.rail->info().within_host) {
        // A system call for each small piece would cost more than packing them.
        const bool packs = shape.pieces > 1 && shape.piece_bytes < KiB;
        return packs || region.cross_memory_forbidden ? Protocol::software : Protocol::cross_memory;
    }
    const std::size_t room =
        route.messages->max_message - Message::overhead - Extent::encoded_bytes;
    return shape.piece_bytes <= room ? Protocol::software : Protocol::rdma;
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
    if (operation->batch) return issue_batch(operation, *route.messages);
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
    if (!region.borrowing()) {
        Lane& lane = region.borrow(*route.messages, next_serial_);
        launch(nullptr, lane).region = region.shared_from_this();
    }
    return false;
}

bool Initiator::issue_batch(const std::shared_ptr<Operation>& operation, Lane& lane) {
    std::optional<Batch>& batch = operation->batch;
    if (!batch || lane.peer->requests >= most_requests_per_peer) return false;
    lane.peer->send(lane,
                    Records{{next_serial_, operation->region->key().region}, batch->records()});
    launch(operation, lane).destinations = batch->take_destinations();
    batch.reset();
    return true;
}

bool Initiator::issue_messages(const std::shared_ptr<Operation>& operation, Lane& lane) {
    const Work& work = operation->work;
    while (lane.peer->requests < most_requests_per_peer) {
        if (!operation->transferring() && work.update) {
            lane.peer->send(lane, Update{{next_serial_, operation->region->key().region},
                                         work.update->offset,
                                         work.update->atomic});
            launch(operation, lane);
            return true;
        }
        send_pieces(operation, lane);
        if (!work.layout.finished()) continue;
        if (!operation->used_transfers) operation->source_is_free = true;
        return true;
    }
    return false;
}

// Sends one message, with as many pieces as fit in it and in its reply.
void Initiator::send_pieces(const std::shared_ptr<Operation>& operation, Lane& lane) {
    Layout& layout = operation->work.layout;
    const Request request{next_serial_, operation->region->key().region};
    std::vector<Extent> extents;
    std::vector<os::Bytes> buffers;
    std::size_t room = lane.max_message - Message::overhead;
    while (!layout.finished() && room > Extent::encoded_bytes) {
        room -= Extent::encoded_bytes;
        const Piece piece = layout.rest();
        // A piece that could travel whole is not cut, since it may be a word that others watch.
        if (piece.bytes > room && !extents.empty()) break;
        const std::size_t bytes = std::min(piece.bytes, room);
        extents.push_back({piece.offset, static_cast<std::uint16_t>(bytes)});
        buffers.emplace_back(static_cast<std::byte*>(piece.local), bytes);
        layout.advance(bytes);
        room -= bytes;
    }

    if (!operation->work.write) {
        lane.peer->send(lane, Get{request, std::move(extents)});
        launch(operation, lane).destinations = std::move(buffers);
        return;
    }
    gathered_.clear();
    for (const os::Bytes from : buffers)
        gathered_.insert(gathered_.end(), from.begin(), from.end());
    lane.peer->send(lane, Put{request, std::move(extents), gathered_});
    launch(operation, lane);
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
                launch(operation, lane, chunk.size()).local = operation->local;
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
