// What comes back to a connection, from its peer and from the rails.

#include "rma/initiator/short_path.hpp"

namespace farside::rma {

Status refusal_by(const Peer& peer, Fault fault) {
    if (fault == Fault::revoked)
        return {fault, peer.name() + " has destroyed that region; get a new key from it"};
    if (fault == Fault::unreachable)
        return {fault, peer.name() + " waits for a process that stopped within an accumulate"};
    if (fault == Fault::no_resources)
        return {fault, peer.name() + " cannot copy its GPU's memory; has a kernel of its failed?"};
    return {fault, peer.name() + " refuses what the key allows, so the key has been altered"};
}

void Connection::hear(Lane& lane, const Head& head) {
    lanes_.hear(lane);
    window_.set_width(head.window);
    if (routed_at_ != lanes_.changes()) activate();
}

// Null unless it has been sent, and not answered.
Part* Connection::unanswered(std::uint64_t number) {
    Part* const part = window_.find(number);
    return part != nullptr && part->has_left ? part : nullptr;
}

void Connection::take_from_window(Part& part, bool arrived) {
    window_.remove(part);
    if (part.state == Part::State::waiting) unqueue(part);
    if (part.type == Part::Type::signal) end_signal(part, arrived);
    if (part.type != Part::Type::stripe) return;
    if (arrived) {
        lanes_.on_stripe_arrived(*part.lane, part.piece.bytes);
    } else {
        part.lane->load.on_cancel(part.piece.bytes);
    }
}

void Connection::on_ack(Lane& lane, const Head& head) {
    hear(lane, head);
    for (unsigned left = head.acked; left != 0; left &= left - 1) {
        const std::uint64_t number = head.ack_first + static_cast<unsigned>(std::countr_zero(left));
        if (Part* const batch = plain_batch(number);
            batch != nullptr && batch->batch.fetched() == 0) {
            finish_batch(*batch);
            continue;
        }
        Part* const part = unanswered(number);
        if (part == nullptr || !part->is_answered_by_ack()) continue;
        take_from_window(*part, true);
        drop_if_unheld(*part);
    }
}

void Connection::receive(Lane& lane, const Head& head, ByteView payload, int file) {
    if (head.kind == Kind::reply) {
        if (Part* const part = unanswered(head.number)) on_reply(*part, payload, file);
    } else if (head.kind == Kind::refusal) {
        on_refusal(head.number, decode<Refusal>(payload));
    } else if (head.kind == Kind::welcome) {
        on_welcome(lane, head, decode<Welcome>(payload));
    } else if (head.kind == Kind::recall) {
        on_recall(decode<Recall>(payload));
    } else if (head.kind == Kind::closed) {
        peer_has_closed_ = true;
        peer_->fail("has closed its engine");
        activate();
    } else if (head.kind == Kind::turned_away) {
        peer_->fail("cannot accept us, for lack of some resource; its warning says which");
        activate();
    }
    // A recall or a call for a greeting does not show that it hears us.
    if (head.kind < Kind::welcome) hear(lane, head);
}

void Connection::on_reply(Part& part, ByteView payload, int file) {
    if (part.type == Part::Type::batch) {
        if (payload.size() == part.batch.fetched()) {
            part.batch.scatter(payload.data());
        } else {
            part.request->fail(
                {Fault::malformed, peer_->name() + " sent a reply of the wrong size"});
        }
    } else if (part.type == Part::Type::lease) {
        on_grant(part, decode<Grant>(payload), file);
    } else if (part.type == Part::Type::withdrawal) {
        const bool dead = decode<bool>(payload);
        take_from_window(part, true);
        on_withdrawal_answered(part, dead);
        return;
    } else {
        return;
    }
    take_from_window(part, true);
    drop_if_unheld(part);
}

void Connection::on_refusal(std::uint64_t number, const Refusal& refusal) {
    Part* const part = unanswered(number);
    if (part == nullptr || part->type == Part::Type::withdrawal || refusal.fault == Fault::none ||
        refusal.fault > Fault::unsupported) {
        return;
    }
    if (part->type == Part::Type::signal && refusal.fault == Fault::cancelled) {
        counters_.spoil(part->counter);
        take_from_window(*part, false);
        drop_if_unheld(*part);
        return;
    }
    const bool is_full = refusal.region == Notice::door && refusal.fault == Fault::no_resources;
    Status status = refusal_by(*peer_, refusal.fault);
    if (is_full) {
        status.message = peer_->name() +
                         " has no room for the notification; it must read those that it has, or "
                         "raise FARSIDE_UNREAD_LIMIT";
    }
    if (part->request != nullptr) part->request->fail(status);
    if (!is_full && part->binding != nullptr && refusal.region == part->binding->key.region)
        fail(*part->binding, status);
    take_from_window(*part, false);
    drop_if_unheld(*part);
}

void Connection::on_welcome(Lane& lane, const Head& head, const Welcome& welcome) {
    if (state_ != State::open) return;
    const bool is_first = !lanes_.was_welcomed();
    lanes_.on_welcome(lane, welcome);
    activate();
    if (peer_->has_failed()) return;
    window_.set_width(head.window);
    if (is_first || static_cast<std::int16_t>(head.epoch - epoch_) > 0) {
        epoch_ = head.epoch;
        window_.for_each([&](Part& part) {
            if (part.state == Part::State::loose) send_again(part);
        });
    }
    on_probe_answered(lane, welcome.probe);
}

void Connection::place(Lane& lane, const Head& head, std::vector<os::Bytes>& places) {
    hear(lane, head);
    Part* const part = unanswered(head.number);
    if (part == nullptr || part->type != Part::Type::stripe || part->write ||
        part->piece.bytes != head.payload_bytes) {
        return;
    }
    part->lane->stripe_ended_at = worker_.ticks;  // or at least it has moved
    if (part->is_list()) {
        places = part->buffers;
    } else {
        places.push_back(part->host_memory());
    }
}

void Connection::on_placed(const Head& head) {
    Part* const part = unanswered(head.number);
    if (part == nullptr) return;
    take_from_window(*part, true);
    if (part->staging != nullptr) {
        stage(*part);
        activate();
    } else {
        drop_if_unheld(*part);
    }
}

void Connection::on_done(Part& part, std::string_view error) {
    posted_.remove(part);
    --initiator_.posted;
    part.state = Part::State::loose;
    Lane& lane = *part.lane;
    if (part.type == Part::Type::transfer && part.counter != 0) {
        --part.request->early.counted;
        if (!error.empty()) counters_.spoil(part.counter);
    }
    if (!error.empty()) {
        lanes_.lose(lane, error);
        activate();
    }
    if (part.type == Part::Type::stripe) {
        if (part.in_window && (!error.empty() || part.epoch != epoch_ || !lane.is_up()))
            send_again(part);
        drop_if_unheld(part);
    } else if (error.empty()) {
        // A socket needs the peer's process for that, and a greeting would wait behind the data.
        if (lane.rail->lingers) lanes_.hear(lane);
        if (routed_at_ != lanes_.changes()) activate();
        end_transfer(part);
    } else {
        on_transfer_failed(part, error);
    }
}

}  // namespace farside::rma
