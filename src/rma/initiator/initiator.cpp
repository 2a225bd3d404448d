#include "rma/initiator/initiator.hpp"

#include <ranges>

#include "rma/initiator/short_path.hpp"

namespace farside::rma {

StreamState& Initiator::new_stream(Fencing fencing) {
    StreamState& stream = streams_.emplace_back(fencing);
    stream.self = std::prev(streams_.end());
    return stream;
}

void Initiator::release(StreamState& stream) {
    stream.released = true;
    if (!ready_.contains(stream)) ready_.push_back(stream);
}

bool Initiator::busy() const {
    return requests() != 0 && std::ranges::any_of(streams_, [](const StreamState& stream) {
               return !stream.in_background && !stream.idle();
           });
}

void Initiator::release(RemoteRegion& region) const {
    if (Binding* const binding = std::exchange(region.bindings[worker_.index], nullptr))
        binding->connection.let_go(*binding);
}

void Initiator::release(Peer& peer) const {
    if (Connection* const connection = peer.connections[worker_.index]) connection->release();
}

Connection& Initiator::connection_to(Peer& peer) {
    Connection*& known = peer.connections[worker_.index];
    if (known != nullptr) return *known;
    known = &connections_.emplace_back(worker_, *this, peer);
    known->self = std::prev(connections_.end());
    if (closed_) known->close(false);
    return *known;
}

Binding& Initiator::bind(RemoteRegion& region) {
    return *(region.bindings[worker_.index] = &connection_to(region.peer()).bind(region));
}

Request& Initiator::new_operation(StreamState& stream, Work&& work, const Status& refusal) {
    Request& request = new_request(stream);
    request.is_batch = false;
    request.prompt = true;
    request.weight = 1 + (work.layout.list_bytes() / bytes_per_weight);
    request.fail(refusal);
    if (request.has_failed()) return request;

    request.work = std::move(work);
    if (request.work.region != nullptr || request.work.update)
        request.binding = &use(request.work.first_region());
    if (request.work.notice) add_notice(request, *request.work.notice);
    if (request.work.region != nullptr && request.work.update)
        request.signal_binding = &use(*request.work.update->region);
    const LocalRegion* const local = request.work.local_region;
    if (local != nullptr && local->registration) request.pins.push_back(local->registration);
    if (worker_.devices.any()) find_devices(request);
    if (request.signal_binding != nullptr && request.work.write) {
        Request* const only = &request;
        allow_early_signal(request, {&only, 1});
    }
    return request;
}

Request& Initiator::new_group(StreamState& stream, std::vector<Work>&& works) {
    Work last;
    last.notice = std::exchange(works[0].notice, std::nullopt);
    Request& leader = new_operation(stream, std::move(last), {});
    leader.signal_binding = std::exchange(leader.binding, nullptr);
    for (Work& work : works) {
        Request& member = new_operation(stream, std::move(work), {});
        member.leader = &leader;
        leader.members.push_back(&member);
        leader.weight += member.weight;
        leader.fail(member.status);
    }
    if (leader.signal_binding != nullptr && !leader.has_failed())
        allow_early_signal(leader, leader.members);
    return leader;
}

// The `puts` are the root itself, or its members.
void Initiator::allow_early_signal(Request& root, std::span<Request* const> puts) {
    Connection& connection = root.signal_binding->connection;
    const auto suits = [&](const Request* put) {
        return put->work.write && &put->binding->connection == &connection;
    };
    if (!connection.can_signal_early(root) || !std::ranges::all_of(puts, suits)) return;
    root.early.connection = &connection;
    root.early.unready = puts.size();
    std::size_t bytes_after = 0;
    for (Request* const put : std::views::reverse(puts)) {
        put->early.connection = &connection;
        put->early.bytes_after = bytes_after;
        bytes_after += put->work.layout.bytes();
    }
}

void Initiator::add_notice(Request& request, Notice& notice) {
    notice.label.sender = worker_.engine.public_id;
    notice.label.serial = worker_.engine.notices_made++;
    request.weight += notice.text.size() / bytes_per_weight;
    (request.binding == nullptr ? request.binding : request.signal_binding) =
        &connection_to(*notice.peer).use_door();
}

// A request that was refused has none.
void Initiator::start_members(Request& leader) {
    leader.state = Request::State::issued;
    leader.parts = leader.members.size();
    for (Request* const member : leader.members) member->binding->connection.start(*member, false);
    leader.members.clear();
    if (leader.parts == 0) settle(leader);
}

void Initiator::end_member(Request& member) {
    Request& leader = *std::exchange(member.leader, nullptr);
    // No other failure may hide that some of it may yet take effect.
    if (member.in_doubt && !std::exchange(leader.in_doubt, true)) leader.status = {};
    leader.fail(member.status);
    clear_operation(member);
    retire(member);
    if (--leader.parts == 0) settle(leader);
}

void Initiator::cancel(std::uint64_t id) {
    if (ticket_of(id).done()) return;
    Request& request = requests_.at(Ticket::index_in(id));
    // Its signal or notice may be among its messages.
    const bool all_has_left = request.state == Request::State::issued &&
                              request.binding != nullptr && request.signal_binding == nullptr &&
                              !request.loose;
    if (request.is_batch || all_has_left || request.early.signal != nullptr ||
        request.early.has_signalled)
        return;
    request.fail({Fault::cancelled, "the operation was cancelled"});
    for (Flow* const flow : std::vector(request.stream->flows)) flow->connection->end_failed(*flow);
}

void Initiator::watch(const StreamState& stream, std::uint64_t id, std::uint64_t tag) {
    if (id == 0 || ticket_of(id).done()) {
        worker_.engine.events.post(
            {EventKinds::completion, 0, tag, {}, stream.sequence.outcome_of(id)});
        return;
    }
    Request& request = requests_.at(Ticket::index_in(id));
    request.watched = true;
    watches_.insert({&request, {id, tag}});
}

[[gnu::noinline]] void Initiator::report_end(const StreamState& stream, Request& request) {
    request.watched = false;
    for (auto [each, end] = watches_.equal_range(&request); each != end;
         each = watches_.erase(each))
        watch(stream, each->second.id, each->second.tag);
}

// The request holds them, so that destroying one waits for it.
void Initiator::find_devices(Request& request) const {
    const Layout& layout = request.work.layout;
    try {
        os::Bytes latest;
        for (std::size_t i = 0; i < layout.pieces(); ++i) {
            const Piece piece = layout.at(i);
            const os::Bytes buffer(static_cast<std::byte*>(piece.local), piece.bytes);
            if (os::contains(latest, buffer)) continue;
            const LocalRegion* const found = worker_.devices.find(buffer);
            if (found != nullptr) latest = found->range;
            const auto is_it = [&](const auto& device) { return device.get() == found; };
            if (found != nullptr && std::ranges::none_of(request.devices, is_it))
                request.devices.push_back(worker_.regions.hold(found->key.region));
        }
    } catch (const Error& error) {
        request.fail(error.status());
    }
}

void Initiator::begin_flush(StreamState& stream) {
    while (Request* const request = stream.sequence.next_to_flush()) {
        request->raise(Ticket::flushing_flag);
        if (!std::exchange(request->prompt, true) && request->state == Request::State::issued)
            request->binding->connection.await(request->number);
    }
}

void Initiator::settle(Request& request) {
    moved = true;
    if (request.early.connection != nullptr) request.early.connection->end_counting(request);
    if (Binding* const binding = std::exchange(request.binding, nullptr))
        binding->connection.let_go(*binding);
    if (request.leader != nullptr) {
        end_member(request);
        return;
    }
    if (request.signal_binding != nullptr && !request.has_failed()) {
        request.raise(Ticket::source_free_flag);
        request.binding = std::exchange(request.signal_binding, nullptr);
        request.work.region = nullptr;
        request.loose = false;
        signals_.push_back(request);
        return;
    }
    request.stream->sequence.finish(request);
    if (!request.is_batch || request.has_failed()) clear_operation(request);
    retire(request);
}

void Initiator::clear_operation(Request& request) {
    if (Binding* const binding = std::exchange(request.signal_binding, nullptr))
        binding->connection.let_go(*binding);
    if (Part* const unsent = std::exchange(request.batch, nullptr)) {
        unsent->batch.trim();
        parts.give_back(*unsent);
    }
    for (std::shared_ptr<Registration>& pinned : request.pins) worker_.copies.discard(pinned);
    request.pins.clear();
    request.devices.clear();
    request.work.layout = {};
    request.work.notice.reset();
    request.early = {};
    request.status = {};
    request.failing_since.reset();
    request.in_doubt = request.only_leases = request.loose = request.cannot_pin = false;
}

void Initiator::serve() {
    do {
        while (Request* const signal = signals_.pop_front())
            signal->binding->connection.start(*signal, true);
        while (StreamState* const stream = ready_.pop_front()) {
            start_ready(*stream);
            if (stream->released && stream->idle() && !ready_.contains(*stream))
                streams_.erase(stream->self);
        }
        // Each has one turn. One that wants another gets it after the next poll.
        const Connection* const last = active_.last();
        for (bool is_last = last == nullptr; !is_last;) {
            Connection& connection = *active_.pop_front();
            is_last = &connection == last;
            if (connection.advance()) activate(connection);
            if (!connection.is_spent()) continue;
            if (active_.contains(connection)) active_.remove(connection);
            connections_.erase(connection.self);
        }
    } while (!ready_.empty() || !signals_.empty());
}

void Initiator::place(const Head& head, std::vector<os::Bytes>& places) {
    if (Lane* const lane = lanes.find(head.to)) lane->connection->place(*lane, head, places);
}

void Initiator::on_placed(const Head& head) {
    if (const Lane* const lane = lanes.find(head.to)) lane->connection->on_placed(head);
}

void Initiator::lose(const Link& link, std::string_view why) {
    for (Connection& connection : connections_) connection.lose(link, why);
}

void Initiator::tick() {
    for (Connection& connection : connections_) connection.tick();
}

void Initiator::close(bool tell_peers) {
    closed_ = true;
    for (Connection& connection : connections_) connection.close(tell_peers);
}

}  // namespace farside::rma
