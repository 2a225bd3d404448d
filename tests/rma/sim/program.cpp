#include "program.hpp"

namespace farside::sim {

Program::Program(Cluster& cluster, std::size_t host, const Process::Shape& shape,
                 std::size_t window_bytes)
    : cluster_(cluster),
      world_(cluster.world),
      window_bytes_(window_bytes),
      process_(cluster.network, host, shape) {
    process_.on_step = [this] { step(); };
    expose_windows();
}

// Two, which share one registration, so that the key of one outlasts it unless it is withdrawn.
void Program::expose_windows() {
    rma::Engine& engine = process_.engine();
    engine.report_events();
    events_ = &engine.events();
    engine.set_am_handler(*this);
    const os::Bytes memory = cluster_.arena.take(2 * window_bytes_);
    std::shared_ptr<Registration> registration;
    for (const os::Bytes half : {memory.first(window_bytes_), memory.last(window_bytes_)}) {
        Window& window = cluster_.windows.emplace_back();
        window.region = engine.expose([&](Registrar& registrar) {
            std::unique_ptr<LocalRegion> region =
                registrar.leave_unregistered(half, Rights::read_write);
            try {
                if (!registration) registration = registrar.register_own(memory)->registration;
            } catch (const Error&) {  // NOLINT(*-empty-catch): peers then reach it in software
            }
            region->registration = registration;
            region->key.rails = region->current_rails();
            region->packed_key = region->key.pack();
            region->zone_locks = zone_locks_.get();
            return region;
        });
        window.host = process_.host();
        window.memory = half;
        window.address = engine.address();
        window.key = window.region->packed_key;
        windows_.push_back(&window);
    }
}

// Now and then it is one that has gone.
Window* Program::pick_window(Program& target) const {
    const std::vector<Window*>& all = target.windows_;
    return all[all.size() - 1 -
               world_.below(std::min<std::size_t>(all.size(), world_.one_in(4) ? 4 : 2))];
}

Program::Contact& Program::contact_for(const Window& window) {
    Contact& contact = contacts_[window.host];
    if (contact.address == window.address && !contact.peer->has_failed()) return contact;
    if (contact.address == window.address && !cluster_.is_excused(host(), window.host))
        throw Violation("host {} has lost a peer for no good reason: {}", host(),
                        contact.peer->status().message);
    rma::Engine& engine = process_.engine();
    world_.tell("host {} adds host {}", process_.host(), window.host);
    contact = {window.address,
               engine.add_peer(window.address, fmt::format("host {}", window.host)),
               {},
               {}};
    for (const rma::Fencing fencing : {rma::Fencing::strict, rma::Fencing::each_peer}) {
        const auto stream = engine.new_stream(fencing);
        stream->keep_outcomes();
        contact.queues.push_back({stream, world_.random()});
    }
    return contact;
}

rma::RemoteRegion& Program::reach(Contact& contact, const Window& window) const {
    std::shared_ptr<rma::RemoteRegion>& region = contact.regions[window.key];
    if (!region || world_.one_in(20)) region = process_.engine().unpack(*contact.peer, window.key);
    return *region;
}

void Program::start_operation(Program& target, std::size_t longest) {
    if (!process_.is_running()) return;
    Window& window = *pick_window(target);
    // To a stream that fences for each peer, a failure is the end. So it gets no key that may go.
    const std::size_t stream = cluster_.healthy.contains(window.host) ? world_.below(2) : 0;
    const auto kind = static_cast<Operation::Kind>(world_.below(Operation::kinds));
    const auto most = world_.one_of<std::size_t>({8, 200, 6000, longest, longest});
    const std::string name = start(window, kind, 1 + world_.below(std::min(most, longest)), stream);
    if (stream == 0 && world_.one_in(4))
        world_.after(world_.up_to(world_.one_of<Clock::duration>({20us, 1ms, 300ms})),
                     [this, name] { cancel(name); });
}

void Program::cancel(const std::string& name) {
    const auto found = std::ranges::find_if(
        pending_, [&](const Pending& each) { return each.operation.name() == name; });
    if (!process_.is_running() || found == pending_.end()) return;
    world_.tell("host {} cancels the {}", host(), name);
    found->operation.cancel(*found->queue.stream);
    process_.hand_over();
    step();
}

std::string Program::start_operation(Program& target, Operation::Kind kind, std::size_t bytes,
                                     std::size_t stream) {
    return start(*target.windows_.back(), kind, bytes, stream);
}

std::string Program::start(Window& window, Operation::Kind kind, std::size_t bytes,
                           std::size_t stream) {
    Contact& contact = contact_for(window);
    const Queue& queue = contact.queues.at(stream);
    Operation operation;
    rma::Engine& engine = process_.engine();
    const auto second =
        kind >= Operation::Kind::notified_put ? engine.unpack(*contact.peer, window.key) : nullptr;
    const Operation::Way way{*queue.stream,
                             {&reach(contact, window), second.get()},
                             engine.own_address().public_id(),
                             cluster_.notices};
    if (!operation.start(world_, cluster_.arena, kind, bytes, way, window)) return "";
    std::string name = operation.name();
    world_.tell("host {} starts the {}", host(), name);
    pending_.push_back({std::move(operation), queue, &window, world_.now()});
    ++cluster_.pending;
    if (world_.one_in(2)) queue.stream->begin_flush();
    process_.hand_over();
    step();
    return name;
}

bool Program::is_pending(const std::string& name) const {
    return std::ranges::any_of(pending_,
                               [&](const Pending& each) { return each.operation.name() == name; });
}

void Program::send_active_message(Program& target) {
    if (!process_.is_running()) return;
    const Window& window = *target.windows_.back();
    Contact& contact = contact_for(window);
    Queue& queue = contact.queues[1];
    Blob text;
    Encoder{text}(++queue.messages);
    queue.stream->post_message(reach(contact, window), queue.box, text, world_.one_in(2));
    process_.hand_over();
}

// One may be missing only if its stream has failed.
void Program::deliver(std::uint64_t box, ByteView text) {
    if (box == rma::Notice::box) {
        events_->deliver(box, text);
        return;
    }
    std::uint64_t number = 0;
    Decoder{text, "active message"}(number);
    if (number > std::exchange(messages_[box], number)) return;
    world_.after({}, [] { throw Violation("an active message has come twice, or out of order"); });
}

void Program::drop(const Program& target) {
    const auto found = contacts_.find(target.process_.host());
    if (!process_.is_running() || found == contacts_.end()) return;
    world_.tell("host {} drops host {}", process_.host(), found->first);
    process_.engine().drop(*found->second.peer);
    process_.hand_over();
    step();
}

void Program::flush() {
    if (!process_.is_running()) return;
    for (const auto& [host, contact] : contacts_) {
        for (const Queue& queue : contact.queues) {
            queue.stream->begin_flush();
            if (queue.stream->idle()) world_.mix(queue.stream->take_failure().message.size());
        }
    }
    process_.hand_over();
}

void Program::replace_window() {
    if (!process_.is_running()) return;
    Window& window = *windows_[windows_.size() - 1 - world_.below(2)];
    if (window.revoking || !window.region) return;
    world_.tell("host {} begins to destroy a region", process_.host());
    window.revoking = true;
    process_.engine().begin_revoke(*window.region);
    revoking_.push_back(&window);
    ++cluster_.pending;
    if (world_.one_in(2)) expose_windows();
    process_.hand_over();
    step();
}

void Program::step() {
    for (const Event& event : process_.engine().events().take(EventKinds::notification)) {
        std::uint64_t stamp = 0;
        Decoder{event.bytes, "notification"}(stamp);
        cluster_.notices.at(stamp).check_arrival(event);
    }
    for (auto each = pending_.begin(); each != pending_.end();) {
        each->operation.check_signal();
        if (!each->operation.is_done()) {
            ++each;
            continue;
        }
        finish(*each);
        each = pending_.erase(each);
    }
    std::erase_if(revoking_, [&](Window* window) {
        if (!process_.engine().try_finish_revoke(*window->region)) return false;
        world_.tell("host {} has destroyed a region", process_.host());
        --cluster_.pending;
        retire(*window);
        return true;
    });
}

void Program::finish(Pending& pending) {
    Operation& operation = pending.operation;
    const Window& window = *pending.window;
    const std::size_t host = process_.host();
    const Status status = operation.finish(cluster_.arena, *pending.queue.stream);
    world_.tell("host {} ends the {}: {}", host, operation.name(),
                status.ok() ? "ok" : status.message);
    world_.mix(static_cast<std::uint64_t>(status.fault));
    --cluster_.pending;
    ++(status.ok() ? cluster_.succeeded : cluster_.failed);

    // A cancelled one was asked to end, or follows a failure that has been judged already.
    const bool expected =
        status.ok() || status.fault == Fault::cancelled ||
        (status.fault == Fault::revoked && (window.revoking || !window.region)) ||
        (status.fault == Fault::unreachable && cluster_.is_excused(host, window.host));
    if (!expected)
        throw Violation("on host {}, the {} failed for no good reason: {}", host, operation.name(),
                        status.message);
    const Clock::duration took = world_.now() - pending.began;
    if (cluster_.healthy.contains(host) && cluster_.healthy.contains(window.host) &&
        took > cluster_.timeout / 40)
        throw Violation("between healthy hosts, the {} took {} s", operation.name(),
                        in_seconds(took));
    if (operation.is_in_doubt()) cluster_.in_doubt.push_back(std::move(operation));
}

// Operations that have ended may have sealed parts of it.
void Program::retire(Window& window) {
    window.region.reset();
    cluster_.arena.seal_around(
        window.memory.first(std::min(window.memory.size(), window.used + (128 * KiB))),
        fmt::format("a region that host {} had destroyed", window.host));
}

void Program::release_engine(bool tidy) {
    for (auto& lock : zone_locks_->locks) lock.held = false;
    process_.end(tidy);
    for (Window* window : windows_) window->region.reset();
}

void Program::end(bool tidy) {
    if (!process_.is_alive()) return;
    std::vector<Window*> exposed;
    std::ranges::copy_if(windows_, std::back_inserter(exposed),
                         [](Window* each) { return each->region != nullptr; });
    release_engine(tidy);
    for (const Pending& pending : pending_) pending.operation.abandon(cluster_.arena);
    cluster_.pending -= pending_.size() + revoking_.size();
    pending_.clear();
    revoking_.clear();
    contacts_.clear();
    for (Window* window : exposed) retire(*window);
}

void Program::forget_peers() {
    contacts_.clear();
    process_.hand_over();
}

void Program::restart() {
    if (process_.is_alive()) return;
    process_.start();
    expose_windows();
}

// A copy worker that waited for them would wait in real time, so none runs meanwhile.
void Program::hold_zone_locks(bool held) {
    zone_lock_holders_ += held ? 1 : -1;
    process_.copies_blocked = zone_lock_holders_;
    for (auto& lock : zone_locks_->locks) lock.held = zone_lock_holders_ != 0;
}

void Program::check_is_empty() const {
    if (!process_.is_alive()) return;
    for (const auto& worker : process_.engine().workers()) {
        const rma::Worker::Turn turn(*worker);
        const rma::Initiator& initiator = turn.initiator();
        const std::array left{initiator.connections(),      initiator.parts.taken(),
                              initiator.flows.taken(),      turn.target().lanes(),
                              turn.context().links.count(), initiator.requests()};
        if (std::ranges::max(left) != 0) {
            throw Violation(
                "host {} has kept {} connections, {} parts, {} queues, {} inbound lanes, {} "
                "links and {} requests",
                process_.host(), left[0], left[1], left[2], left[3], left[4], left[5]);
        }
    }
}

std::string Program::describe_pending() const {
    if (!pending_.empty()) return "the " + pending_.front().operation.name();
    return revoking_.empty() ? "" : "destroying a region";
}

}  // namespace farside::sim
