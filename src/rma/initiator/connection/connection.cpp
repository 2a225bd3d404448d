// The streams' queues at a connection, and the lives of its parts.

#include "rma/initiator/connection/connection.hpp"

#include "rma/initiator/initiator.hpp"

namespace farside::rma {

Connection::Connection(WorkerContext& worker, Initiator& initiator, Peer& peer)
    : worker_(worker),
      initiator_(initiator),
      peer_(peer.shared_from_this()),
      takes_lists_(std::ranges::all_of(
          peer.pairs(),
          [&](RailPair pair) { return worker.engine.rails[pair.ours]->info().takes_lists; })),
      lanes_(worker, initiator.lanes, peer, *this) {}

void Connection::activate() { initiator_.activate(*this); }

Binding& Connection::bind(RemoteRegion& region) {
    Binding& binding = bindings_.emplace_back(*this, region);
    binding.self = std::prev(bindings_.end());
    return binding;
}

void Connection::unbind(Binding& binding) {
    end_lease(binding);
    worker_.copies.discard(binding.region);
    worker_.copies.discard(binding.gpu_mapping);
    bindings_.erase(binding.self);
    if (released_) activate();
}

void Connection::release() {
    released_ = true;
    peer_->connections[worker_.index] = nullptr;
    if (door_ != nullptr) let_go(*std::exchange(door_, nullptr));
    activate();
}

void Connection::start(Request& request, bool first) {
    request.state = Request::State::queued;
    // The short path: nothing is ahead of it, and it leaves in one message.
    if (request.is_batch && flows_.empty() && take_turn(request) == Step::issued) {
        on_issued(request);
        if (waiting_ != 0 || state_ != State::open || peer_->has_failed()) activate();
        return;
    }
    RequestQueue& requests = flow_of(*request.stream).requests;
    if (first) {
        requests.push_front(request);
    } else {
        requests.push_back(request);
    }
    activate();
}

Flow& Connection::flow_of(StreamState& stream) {
    const auto found = std::ranges::find(stream.flows, this, &Flow::connection);
    if (found != stream.flows.end()) return **found;
    Flow& flow = initiator_.flows.take();
    flow.stream = &stream;
    flow.connection = this;
    stream.flows.push_back(&flow);
    flows_.push_back(flow);
    return flow;
}

void Connection::await(std::uint64_t number) {
    window_.await(number);
    if (window_.needs_reminder()) activate();
}

bool Connection::advance() {
    if (state_ == State::open && !peer_->has_failed()) {
        if (routed_at_ != lanes_.changes()) reroute();
        if (!flows_.empty()) serve_flows();
        if (window_.needs_reminder() && window_.has_room()) {
            if (Lane* const lane = last_lane_->is_up() ? last_lane_ : quickest_lane())
                send(new_part(Part::Type::reminder, nullptr, nullptr), *lane, true);
        }
        const bool more = waiting_ != 0 && post_waiting();
        if (counters_.any_due()) send_early_signals();
        if (!peer_->has_failed() && !(released_ && bindings_.empty())) return more;
    }
    wind_down();
    return state_ == State::closing;
}

// Each stream makes one part at its turn, until none can.
void Connection::serve_flows() {
    for (const Flow* first_blocked = nullptr; flows_.first() != first_blocked;) {
        Flow& flow = *flows_.pop_front();
        Request& request = *flow.requests.first();
        const Step step = take_turn(request);
        if (step != Step::blocked) {
            first_blocked = nullptr;
            initiator_.moved = true;
        } else if (first_blocked == nullptr) {
            first_blocked = &flow;
        }
        if (step == Step::issued) flow.requests.remove(request);
        if (flow.requests.empty()) {
            end(flow);
        } else {
            flows_.push_back(flow);
        }
        if (step == Step::issued) on_issued(request);
    }
}

// For one that is empty, and no longer takes turns.
void Connection::end(Flow& flow) {
    std::erase(flow.stream->flows, &flow);
    initiator_.flows.give_back(flow);
}

void Connection::end_failed(Flow& flow) {
    RequestQueue failed;
    for (Request& request : flow.requests) {
        if (request.state == Request::State::pinning || !request.follow_leader()) continue;
        flow.requests.remove(request);
        failed.push_back(request);
    }
    if (flow.requests.empty()) {
        flows_.remove(flow);
        end(flow);
    }
    while (Request* const request = failed.pop_front()) on_issued(*request);
    activate();
}

Connection::Step Connection::take_turn(Request& request) {
    if (request.state == Request::State::pinning) return Step::blocked;
    if (!request.binding->status.ok()) request.fail(request.binding->status);
    if (peer_->has_failed()) request.fail(peer_->status());
    if (request.follow_leader()) return Step::issued;
    try {
        return issue(request);
    } catch (const Error& error) {
        request.fail({error.fault(), peer_->name() + ": " + error.what()});
        return Step::issued;
    }
}

void Connection::on_issued(Request& request) {
    request.state = Request::State::issued;
    if (request.early.connection != nullptr) review(request);
    if (request.parts == 0) {
        initiator_.settle(request);
    } else if (!request.loose) {
        request.raise(Ticket::source_free_flag);
    }
}

Part& Connection::new_part(Part::Type type, Request* request, Binding* binding) {
    Part& part = type == Part::Type::batch && request->batch != nullptr
                     ? *std::exchange(request->batch, nullptr)
                     : initiator_.parts.take();
    part.type = type;
    part.has_left = false;
    part.request = request;
    part.binding = binding;
    ++parts_;
    if (request != nullptr) {
        ++request->parts;
    } else if (binding != nullptr) {
        ++binding->users;
    }
    return part;
}

void Connection::drop_if_unheld(Part& part) {
    if (part.in_window || part.state != Part::State::loose) return;
    Request* const request = part.request;
    Binding* const binding = part.binding;
    if (part.type == Part::Type::batch || part.type == Part::Type::signal) {
        part.batch.trim();
    } else {
        part.extents.clear();
        part.buffers.clear();
        part.staged = {};
        part.staging = nullptr;
        worker_.copies.discard(part.memory);
    }
    initiator_.parts.give_back(part);
    --parts_;
    if (!flows_.empty() || state_ != State::open || window_.needs_reminder()) activate();

    if (request == nullptr) {
        if (binding != nullptr) let_go(*binding);
        return;
    }
    --request->parts;
    if (request->early.connection != nullptr) review(*request);
    if (request->parts == 0 && request->state == Request::State::issued)
        initiator_.settle(*request);
}

}  // namespace farside::rma
