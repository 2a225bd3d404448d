// How a connection hands its parts to the rails.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {
namespace {

// A socket copies what it is given, and meanwhile the worker serves nobody.
constexpr std::size_t most_copied_at_once = 512 * KiB;

}  // namespace

// For a short message. The window has room.
void Connection::send(Part& part, Lane& lane, bool awaited) {
    window_.add(part, awaited);
    part.lane = &lane;
    if (part.type == Part::Type::batch) {
        last_lane_ = &lane;
        part.request->number = part.number;
    }
    if (!lane.short_parts.empty() || !post(part, false)) queue(part);
}

void Connection::queue(Part& part) {
    part.state = Part::State::waiting;
    (part.is_bulk() ? part.lane->bulk_parts : part.lane->short_parts).push_back(part);
    ++waiting_;
    activate();
}

void Connection::unqueue(Part& part) {
    part.state = Part::State::loose;
    (part.is_bulk() ? part.lane->bulk_parts : part.lane->short_parts).remove(part);
    --waiting_;
}

// Returns whether some are left that a rail may take at any moment.
bool Connection::post_waiting() {
    bool more = false;
    for (Lane* lane : lanes_.opened()) {
        if (!lane->is_up()) continue;
        more = !post_all(lane->short_parts) || more;
        more = !post_all(lane->bulk_parts) || more;
    }
    return more;
}

// Returns false if the rail is full, or if it is time to poll.
bool Connection::post_all(PartList& parts) {
    std::size_t copied = 0;
    while (Part* const part = parts.first()) {
        Lane& lane = *part->lane;
        if (!lane.is_up()) return true;
        if (part->type == Part::Type::transfer && part->binding->lease != Binding::Lease::held) {
            unqueue(*part);
            put_back(*part);
            continue;
        }
        if (part->type == Part::Type::transfer && !lane.is_introduced()) {
            if (lane.introducing != lane.link->endpoint->origin().serial) lanes_.ask(lane);
            return true;
        }
        if (copied >= most_copied_at_once) return false;
        if (part->is_bulk() && part->write && !lane.rail->pins) copied += part->piece.bytes;
        const Part* const next = PartList::after(*part);
        const bool more = next != nullptr && next->type == part->type &&
                          next->binding == part->binding && copied < most_copied_at_once;
        unqueue(*part);
        if (post(*part, more)) {
            lane.refused_ticks = 0;
            continue;
        }
        part->state = Part::State::waiting;
        parts.push_front(*part);
        ++waiting_;
        return false;
    }
    return true;
}

// Returns false if the part, which is loose, must be tried again.
bool Connection::post(Part& part, bool more) {
    const Post result =
        part.type == Part::Type::transfer ? post_transfer(part, more) : post_message(part, more);
    if (result == Post::retry) return false;
    initiator_.moved = true;
    note_departure(part);
    part.gathered = result == Post::posted;
    if (result == Post::posted) {
        part.state = Part::State::posted;
        part.taken_back = false;
        part.ended_before = part.lane->load.ended();
        posted_.push_back(part);
        ++initiator_.posted;
    }
    return true;
}

Post Connection::post_message(Part& part, bool more) {
    Head head = head_of(part);
    Outgoing message{.head = {}, .payload = {}, .more = more};
    if (part.type == Part::Type::batch) {
        message.payload = part.batch.records();
    } else if (part.type != Part::Type::reminder) {
        describe(part, head, message);
    }
    return worker_.links.try_send(*part.lane->link, head, message);
}

void Connection::describe(Part& part, Head& head, Outgoing& message) {
    if (part.type == Part::Type::signal) {
        head.kind = Kind::signal;
        message.payload = payload_of_signal(part);
        return;
    }
    const std::uint64_t region = part.binding->key.region;
    Blob& scratch = worker_.links.scratch;
    if (part.type == Part::Type::lease) {
        head.kind = Kind::lease;
        message.payload =
            encode(LeaseRequest{region, part.key, part.binding->region->key_checksum()}, scratch);
        return;
    }
    if (part.type == Part::Type::withdrawal) {
        head.kind = Kind::withdraw;
        message.payload = encode(Withdraw{region, part.rail, part.key}, scratch);
        return;
    }
    head.kind = part.write ? Kind::write : Kind::read;
    head.region = region;
    head.offset = part.piece.offset;
    if (part.write) message.context = &part;
    if (part.is_list()) {
        message.payload = std::as_bytes(std::span(part.extents));
        if (!part.write) return;
        head.kind = Kind::write_list;
        head.offset = part.extents.size();
        message.list = part.buffers;
    } else if (part.write) {
        message.payload = part.host_memory();
    } else {
        message.payload = encode(Extent{part.piece.offset, part.piece.bytes}, scratch);
    }
}

}  // namespace farside::rma
