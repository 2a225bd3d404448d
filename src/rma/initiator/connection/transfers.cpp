// The ways in which a connection moves a piece without the target's CPU.

#include "rma/initiator/initiator.hpp"
#include "transport/shm/cross_memory.hpp"

namespace farside::rma {
namespace {

// What one job registers, so that the first stripes leave soon.
constexpr std::size_t largest_pin = 64 * MiB;
constexpr std::size_t most_pinned_pieces = 64;
constexpr std::size_t most_pieces_in_a_stripe = 32;

os::Bytes local_of(const Piece& piece) {
    return {static_cast<std::byte*>(piece.local), piece.bytes};
}

}  // namespace

Connection::Step Connection::issue_transfer(Request& request, const Way& way) {
    Binding& binding = *request.binding;
    Layout& layout = request.work.layout;
    const std::vector<Lane*>& lanes = way.route->transfers;
    if (lanes.empty() || !lease(binding)) return Step::blocked;
    Piece piece = layout.rest();
    Lane* const lane = choose_lane(lanes, layout.estimate_rest());
    if (lane == nullptr) return Step::blocked;
    const std::size_t stripe = lane->load.stripe(lanes.size() > 1);
    piece.bytes = std::min({piece.bytes, lane->rail->max_transfer, stripe});

    std::shared_ptr<RailMemory> memory;
    os::Bytes registered;
    if (way.device != nullptr) {
        memory = way.device->registration->on(lane->pair.ours);
        if (!memory) binding.routes.clear();  // that rail's key has just been withdrawn
        if (!memory) return Step::partial;
        registered = way.device->range;
    } else if (lane->rail->needs_descriptors) {
        for (auto pinned = request.pins.begin(); !memory && pinned != request.pins.end();
             ++pinned) {
            registered = (*pinned)->range();
            if (os::contains(registered, local_of(piece).first(1)))
                memory = (*pinned)->on(lane->pair.ours);
        }
        if (!memory) return pin(request, lanes);
        piece.bytes = std::min(piece.bytes, os::end_of(registered) - os::start_of(local_of(piece)));
    }

    const bool copies = way.method == Method::copy;
    Part& part = new_part(copies ? Part::Type::copy : Part::Type::transfer, &request, &binding);
    part.in_tail = is_in_tail(request);
    layout.advance(piece.bytes);
    request.loose = true;
    part.piece = piece;
    part.write = request.work.write;
    part.lane = lane;
    part.memory = std::move(memory);
    if (copies) {
        extend(part, way, lane->load.stripe(false));
    } else {
        // A short list is still shared out among the lanes.
        const std::size_t share = layout.bytes() / lanes.size();
        add_pieces_within(registered, part, way, std::min(stripe, share));
    }
    lane->load.on_start(part.piece.bytes, worker_.now);
    ++binding.transfers;
    if (copies) {
        start_copy(part);
    } else {
        queue(part);
    }
    return Step::partial;
}

// Adds the whole pieces that come next, for as long as they would go the same way.
void Connection::add_pieces_within(os::Bytes registered, Part& part, const Way& way,
                                   std::size_t most_bytes) const {
    Request& request = *part.request;
    Layout& layout = request.work.layout;
    if (way.device == nullptr && !request.devices.empty()) return;
    const std::size_t shortest =
        way.device != nullptr
            ? 0
            : std::min(usual_message, Batch::longest_piece(peer_->batch_room()) + 1);
    const std::size_t longest = part.lane->rail->max_transfer;
    layout.take_pieces([&](const Piece& next) {
        const bool suits = part.extents.size() < most_pieces_in_a_stripe &&
                           next.bytes >= shortest && next.bytes <= longest &&
                           part.piece.bytes + next.bytes <= most_bytes &&
                           os::contains(registered, local_of(next));
        if (suits) part.add(next);
        return suits;
    });
}

// Registers the next pieces for those lanes. If that cannot be done, the rails' own buffers carry
// them instead.
Connection::Step Connection::pin(Request& request, std::span<Lane* const> lanes) {
    const Layout& layout = request.work.layout;
    const bool only_nics = request.binding->key.backing == Backing::device;
    std::vector<os::Bytes> buffers;
    for (std::size_t ahead = 0, bytes = 0; ahead < most_pinned_pieces && bytes < largest_pin;) {
        const std::optional<Piece> piece = layout.upcoming(ahead++);
        if (!piece) break;
        const bool needs_it = ahead == 1 || (request.device_of(*piece) == nullptr &&
                                             (only_nics || piece->bytes >= usual_message));
        if (!needs_it) continue;
        buffers.push_back(local_of(*piece).first(std::min(piece->bytes, largest_pin)));
        bytes += buffers.back().size();
    }
    RailSet nics;
    for (const Lane* lane : lanes) nics.set(lane->pair.ours);
    request.state = Request::State::pinning;
    worker_.copies.add(
        CopyWorker::Length::brief, [this, &request, only_nics, buffers, nics,
                                    pins = std::exchange(request.pins, {})]() mutable {
            const auto earlier = std::exchange(pins, {});  // they may only need extending
            RegistrationCache& cache = worker_.engine.registrar.cache();
            Status status = attempt([&] {
                for (const os::Bytes buffer : buffers) {
                    if (pins.empty() || !os::contains(pins.back()->range(), buffer))
                        pins.push_back(cache.for_buffer(buffer, !request.work.write, nics));
                }
            });
            if (pins.empty() && !only_nics) {
                worker_.engine.fallbacks.warn(
                    Fallbacks::buffer_is_copied,
                    "a buffer goes in messages, which is slower than RDMA: {}", status.message);
            }
            return [this, &request, only_nics, &pins, status = std::move(status)] {
                request.state = Request::State::queued;
                request.cannot_pin = pins.empty();
                if (request.cannot_pin && only_nics) request.fail(status);
                request.pins = std::move(pins);
                activate();
            };
        });
    return Step::blocked;
}

Post Connection::post_transfer(Part& part, bool more) {
    Lane& lane = *part.lane;
    const Key& key = part.binding->key;
    const Key::OnRail& remote = *key.on(lane.pair.theirs);
    part.rail = remote.rail;
    part.key = remote.key;
    std::array<Piece, most_pieces_in_a_stripe> pieces;  // NOLINT(*-member-init)
    std::size_t count = 0;
    part.for_each_piece([&](const Piece& piece) { pieces[count++] = piece; });
    Transfer transfer{part.write,
                      std::span(pieces).first(count),
                      part.memory ? part.memory->descriptor : nullptr,
                      remote.base,
                      remote.key,
                      &part,
                      std::nullopt,
                      more};
    const std::uint8_t counter = counter_for(part);
    // A socket's completions stand in for our greetings, so this tells the target that we are here.
    const bool greets = part.write && lane.rail->lingers && lane.rail->takes_immediates &&
                        lane.immediate_sent_at != worker_.ticks;
    if (counter != 0 || greets) transfer.immediate = immediate_for(lane.token, counter);

    std::size_t posted = 0;
    try {
        posted = lane.link->endpoint->transfer(lane.link->destination, transfer);
    } catch (const Error& error) {
        lanes_.lose(lane, error.what());
        blame(*part.request, lane, error.what());
    }
    if (posted == 0) return Post::retry;
    if (greets) lane.immediate_sent_at = worker_.ticks;
    if (posted != count) split(part, transfer.pieces, posted);
    part.counter = counter;
    if (counter == 0) return Post::posted;
    counters_[counter].total += static_cast<std::uint32_t>(posted);
    counters_[counter].lane = &lane;
    ++part.request->early.counted;
    review(*part.request);
    return Post::posted;
}

// The pieces that the rail has not taken become a part of their own, which is next in the lane.
void Connection::split(Part& part, std::span<const Piece> pieces, std::size_t posted) {
    Part& rest = new_part(Part::Type::transfer, part.request, part.binding);
    rest.in_tail = part.in_tail;
    rest.write = part.write;
    rest.lane = part.lane;
    rest.memory = part.memory;
    rest.piece = pieces[posted];
    for (const Piece& piece : pieces.subspan(posted + 1)) rest.add(piece);
    part.extents.resize(posted);
    part.buffers.resize(posted);
    part.piece.bytes -= rest.piece.bytes;
    part.lane->load.on_start(0, worker_.now);
    ++part.binding->transfers;
    rest.state = Part::State::waiting;
    rest.lane->bulk_parts.push_front(rest);
    ++waiting_;
}

void Connection::start_copy(Part& part) {
    using Outcome = shm::CrossMemory::Outcome;
    const Link& link = *part.lane->link;
    const std::uint64_t base = part.binding->key.on(part.lane->pair.theirs)->base;
    shm::CrossMemory::Copy copy(part.write, part.binding->gate, part.extents.size());
    part.for_each_piece(
        [&](const Piece& piece) { copy.add(local_of(piece), base + piece.offset); });
    part.state = Part::State::copying;
    worker_.copies.add(CopyWorker::Length::brief,
                       [this, &part, copy = std::move(copy), began = worker_.now,
                        process = link.endpoint->cross_memory(link.destination)]() mutable {
                           const Outcome outcome =
                               process ? process->copy(copy) : Outcome::forbidden;
                           return [this, &part, outcome, began] {
                               part.state = Part::State::loose;
                               if (outcome == Outcome::done) {
                                   WorkerContext::note_copy(*part.lane->link, part.write,
                                                            part.piece.bytes, worker_.now - began);
                                   lanes_.hear(*part.lane);
                                   end_transfer(part);
                                   return;
                               }
                               if (outcome == Outcome::gone)
                                   lanes_.lose(*part.lane, "its process has ended");
                               if (outcome == Outcome::forbidden)
                                   part.binding->cross_memory_forbidden = true;
                               if (outcome == Outcome::shut_out) end_lease(*part.binding);
                               put_back(part);
                           };
                       });
}

}  // namespace farside::rma
