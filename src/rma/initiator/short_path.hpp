// A lone batch on a warm connection, from its stream to the rail, and from its answer to its end.
// These are the steps of the other files, for when nothing is in the way. They are inline, since a
// call for each would cost as much again.
#pragma once

#include "rma/initiator/initiator.hpp"

namespace farside::rma {

[[gnu::always_inline]] inline Lane* Connection::clear_lane(const Binding& binding) const {
    const bool is_clear = binding.batches_left_at == lanes_.changes() && flows_.empty() &&
                          waiting_ == 0 && window_.has_room() && !peer_->has_failed();
    return is_clear ? binding.batch_lane : nullptr;
}

[[gnu::always_inline]] inline void Connection::send_at_once(Request& request, Lane& lane) {
    Part& part = *std::exchange(request.batch, nullptr);
    part.type = Part::Type::batch;
    part.request = &request;
    part.binding = request.binding;
    part.lane = last_lane_ = &lane;
    part.has_left = part.gathered = false;
    ++parts_;
    window_.add(part, request.prompt);
    request.parts = 1;
    request.number = part.number;
    request.state = Request::State::issued;

    if (worker_.links.try_send_short(*lane.link, head_of(part),
                                     part.batch.records_with_headroom())) {
        note_departure(part);
    } else {
        queue(part);
    }
}

[[gnu::always_inline]] inline void Initiator::retire(Request& request) {
    StreamState& stream = *request.stream;
    request.state = Request::State::free;
    request.stamp.store(Ticket::next_stamp(request.stamp.load(std::memory_order_relaxed)),
                        std::memory_order_release);
    stream.sequence.publish_progress();
    if (request.watched) report_end(stream, request);
    requests_.give_back(request);
    if ((stream.sequence.held() || stream.released) && !ready_.contains(stream))
        ready_.push_back(stream);
}

// For a batch that has been answered, and that nothing else holds.
[[gnu::always_inline]] inline void Connection::finish_batch(Part& part) {
    Request& request = *part.request;
    window_.remove(part);
    part.batch.trim();
    initiator_.parts.give_back(part);
    --parts_;
    if (!flows_.empty() || state_ != State::open || window_.needs_reminder()) activate();
    request.parts = 0;
    request.stream->sequence.finish(request);
    let_go(*std::exchange(request.binding, nullptr));
    initiator_.retire(request);
}

// Null unless that is such a batch.
[[gnu::always_inline]] inline Part* Connection::plain_batch(std::uint64_t number) {
    Part* const part = window_.find(number);
    const bool is_plain = part != nullptr && part->type == Part::Type::batch &&
                          part->state == Part::State::loose && part->request->is_batch;
    return is_plain ? part : nullptr;
}

[[gnu::always_inline]] inline bool Connection::try_take_reply(Lane& lane, const Head& head,
                                                              ByteView payload) {
    Part* const part = plain_batch(head.number);
    if (part == nullptr || part->batch.fetched() != payload.size() || !lane.is_up()) return false;
    lane.heard = true;
    window_.set_width(head.window);
    part->batch.scatter(payload.data());
    finish_batch(*part);
    return true;
}

}  // namespace farside::rma
