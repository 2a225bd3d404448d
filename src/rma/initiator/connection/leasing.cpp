// A connection's leases, the transfers that rest on them, and keys that must be withdrawn.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {

// Returns whether it is held. Otherwise it asks, if it can.
bool Connection::lease(Binding& binding) {
    if (binding.lease == Binding::Lease::held) return true;
    if (binding.lease != Binding::Lease::none || binding.withdrawals != 0 || !window_.has_room())
        return false;
    Lane* const lane = binding.route(routes_, host_origin()).messages;
    if (lane == nullptr) return false;
    Part& part = new_part(Part::Type::lease, nullptr, &binding);
    part.key = binding.lease_id = worker_.engine.runtime.random();
    binding.lease = Binding::Lease::asked;
    leases_[binding.lease_id] = &binding;
    send(part, *lane, true);
    return false;
}

void Connection::on_grant(const Part& part, Grant grant, int file) {
    Binding& binding = *part.binding;
    if (binding.lease != Binding::Lease::asked || binding.lease_id != part.key)
        return;  // the recall came first
    binding.lease = Binding::Lease::held;
    binding.gate = grant.gate;
    if (grant.has_new_rails) {
        binding.region->keep_reachable(binding.key.rails = std::move(grant.rails));
        binding.routes.clear();
    }
    if (file < 0) return;
    if (grant.gpu.empty()) {
        if (worker_.index == peer_->home()) binding.region->map(file);
        return;
    }
    worker_.copies.discard(binding.gpu_mapping);
    try {
        binding.gpu_mapping = std::make_shared<GpuMapping>(std::move(grant.gpu), file);
    } catch (const Error&) {  // NOLINT(*-empty-catch): its first use warns
    }
}

void Connection::on_recall(const Recall& recall) {
    const auto found = leases_.find(recall.lease);
    if (found == leases_.end()) {
        lanes_.mention(GiveBack{recall.region, recall.lease, is_clean()});
    } else if (recall.final) {
        fail(*found->second, refusal_by(*peer_, Fault::revoked));
    } else {
        end_lease(*found->second);
    }
}

void Connection::fail(Binding& binding, const Status& cause) {
    if (binding.status.ok()) binding.status = cause;
    binding.batch_lane = nullptr;
    binding.region->stop_using_mapping();
    worker_.copies.discard(binding.gpu_mapping);
    end_lease(binding);
}

// It is called again when the last transfer has ended.
void Connection::end_lease(Binding& binding) {
    if (binding.lease == Binding::Lease::none) return;
    activate();
    binding.lease = binding.transfers == 0 ? Binding::Lease::none : Binding::Lease::ending;
    if (binding.transfers != 0) return;
    leases_.erase(binding.lease_id);
    if (state_ == State::open)
        lanes_.mention(GiveBack{binding.key.region, binding.lease_id, is_clean()});
    mapping_lacks_lease_ = mapping_lacks_lease_ || binding.region->mapped() != nullptr;
}

// The lease no longer covers that part.
void Connection::leave_lease(Part& part, bool arrived) {
    if (arrived) {
        lanes_.on_stripe_arrived(*part.lane, part.piece.bytes);
    } else {
        part.lane->load.on_cancel(part.piece.bytes);
    }
    Binding& binding = *part.binding;
    if (--binding.transfers == 0 && binding.lease == Binding::Lease::ending) end_lease(binding);
}

void Connection::end_transfer(Part& part) {
    part.request->failing_since.reset();
    part.lane->failures = 0;
    leave_lease(part, true);
    drop_if_unheld(part);
}

// For a transfer of which nothing can still land.
void Connection::put_back(Part& part) {
    if (part.type != Part::Type::withdrawal) leave_lease(part, false);
    Request& request = *part.request;
    part.for_each_piece([&](const Piece& piece) { request.work.layout.put_back(piece); });
    if (request.state == Request::State::issued) start(request, true);
    activate();
    drop_if_unheld(part);
}

// Its packets may be on their way for any time, and would land on newer data. So its key must be
// dead before the piece is tried again, and before its request ends.
void Connection::on_transfer_failed(Part& part, std::string_view error) {
    Binding& binding = *part.binding;
    blame(*part.request, *part.lane, error);
    worker_.copies.discard(part.memory);
    ++withdrawals_;
    ++binding.withdrawals;
    end_lease(binding);
    leave_lease(part, false);
    part.type = Part::Type::withdrawal;
    part.state = Part::State::paused;
    paused_.push_back(part);
    if (state_ == State::open) resume_withdrawals();
}

// Lanes that answer while its transfers fail leave only the request to blame. A peer that is lost
// is found out first, and gives a better message. A lane's first failure says little, since a
// retry may have yet to reach the lanes that work.
void Connection::blame(Request& request, Lane& lane, std::string_view error) {
    lanes_.on_transfer_failed(lane);
    request.failing_since = request.failing_since.value_or(worker_.now);
    const Clock::duration patience = (lane.failures > 1 ? 2 : 6) * worker_.engine.timeout;
    if (worker_.now - *request.failing_since <= patience) return;
    request.fail(
        {Fault::unreachable, fmt::format("a transfer with {} failed on {}: {}", peer_->name(),
                                         peer_->describe(lane.pair), error)});
}

void Connection::resume_withdrawals() {
    Lane* const lane = paused_.empty() ? nullptr : quickest_lane();
    while (lane != nullptr && !paused_.empty() && window_.has_room()) {
        Part& part = *paused_.pop_front();
        part.state = Part::State::loose;
        part.has_left = false;
        send(part, *lane, true);
    }
}

void Connection::on_withdrawal_answered(Part& part, bool key_is_dead) {
    if (!key_is_dead) {
        part.state = Part::State::paused;
        paused_.push_back(part);
        activate();
        return;
    }
    --withdrawals_;
    --part.binding->withdrawals;
    put_back(part);
}

// Only a lease brings word that a mapped region has gone.
void Connection::renew_leases_of_mappings() {
    mapping_lacks_lease_ = false;
    for (Binding& binding : bindings_) {
        if (binding.region->mapped() != nullptr && worker_.index == peer_->home() &&
            !lease(binding))
            mapping_lacks_lease_ = true;
    }
}

}  // namespace farside::rma
