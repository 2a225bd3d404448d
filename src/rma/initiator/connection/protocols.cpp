// The ways in which a connection moves a piece, and its choice between them.

#include <cmath>

#include "rma/initiator/initiator.hpp"
#include "transport/shm/cross_memory.hpp"

namespace farside::rma {
namespace {

// A copy through a mapping that is no longer than this may hold the worker's lock.
constexpr std::size_t longest_locked_copy = 16 * KiB;
// A longer one takes several jobs, since any thread that waits may run one.
constexpr std::size_t longest_copy_job = 16 * MiB;

bool try_add(Batch& batch, const WordUpdate& update) {
    return batch.try_add(update.region->key().region, update.record(), update.old);
}

// As many whole blocks of a strided put or get as fit.
[[gnu::noinline]] void add_blocks(Batch& batch, std::uint64_t region, Work& work) {
    constexpr std::size_t word = 8;  // the commonest size has a loop in which it is a constant
    const auto add_each = [&](auto record_of) __attribute__((always_inline)) {
        work.layout.take_blocks([&](const Piece& block) __attribute__((always_inline)) {
            return batch.try_add(region, record_of(block), block.local);
        });
    };
    if (work.write && work.layout.at(0).bytes == word) {
        add_each([](const Piece& block) { return Record::put(block.offset, block.local, word); });
    } else {
        add_each([&](const Piece& block) { return Record::transfer(work.write, block); });
    }
}

}  // namespace

Lane* choose_lane(std::span<Lane* const> lanes, std::size_t rest) {
    const bool shared = lanes.size() > 1;
    Lane* best = nullptr;
    double soonest = HUGE_VAL;
    for (Lane* lane : lanes) {
        const bool has_room = lane->load.has_room(shared);
        if (!has_room && !lane->load.measured()) continue;
        const double seconds =
            lane->load.seconds_for(has_room ? std::min(rest, lane->load.stripe(shared)) : rest);
        if (seconds >= soonest) continue;
        soonest = seconds;
        best = has_room ? lane : nullptr;
    }
    return best;
}

Status attempt(const std::function<void()>& work) {
    try {
        work();
        return {};
    } catch (const Error& error) {
        return error.status();
    } catch (const std::exception& error) {
        return {Fault::no_resources, error.what()};
    }
}

Connection::Step Connection::issue(Request& request) {
    Binding& binding = *request.binding;
    const Route& route = binding.route(routes_, host_origin());
    if (route.messages == nullptr) return Step::blocked;
    if (request.is_batch) {
        if (!window_.has_room()) return Step::blocked;
        binding.batch_lane = route.messages;
        binding.batches_left_at = binding.routes_found_at;
        send(new_part(Part::Type::batch, &request, &binding), *route.messages, request.prompt);
        return Step::issued;
    }
    if (request.only_leases) return route.settled && lease(binding) ? Step::issued : Step::blocked;
    if (request.work.region == nullptr) {
        return request.work.notice ? issue_notice(request, *request.work.notice, *route.messages)
                                   : issue_update(request, *route.messages);
    }

    Layout& layout = request.work.layout;
    if (layout.finished()) return Step::issued;
    if (Request& root = request.root(); root.early.signal != nullptr || root.early.has_signalled)
        return hold_back_retry(root);
    const Way way = choose(request, layout.rest(), layout.whole_bytes());
    Step step = Step::blocked;
    if (way.method == Method::direct) {
        step = issue_direct(request);
    } else if (way.method == Method::message) {
        step = issue_message(request, *way.route->messages);
    } else if (way.method == Method::stripe || way.method == Method::staged_stripe) {
        step = issue_stripe(request, way);
    } else if (way.method == Method::gpu_copy) {
        step = issue_gpu_copy(request, way);
    } else {
        step = issue_transfer(request, way);
    }
    return step == Step::partial && layout.finished() ? Step::issued : step;
}

Connection::Step Connection::issue_update(Request& request, Lane& lane) {
    const WordUpdate& update = request.work.update.value();  // NOLINT(*-optional-access)
    if (std::byte* const mapped = request.binding->region->mapped()) {
        update.apply_through(mapped);
        return Step::issued;
    }
    if (!window_.has_room()) return Step::blocked;
    Part& part = new_part(Part::Type::batch, &request, request.binding);
    part.batch.reset(peer_->batch_room(), worker_.pool);
    try_add(part.batch, update);
    send(part, lane, true);
    return Step::issued;
}

// `whole_bytes` is the size of the piece that this is the rest of.
Connection::Way Connection::choose(Request& request, const Piece& piece, std::size_t whole_bytes) {
    Binding& binding = *request.binding;
    const Work& work = request.work;
    const LocalRegion* const device = request.device_of(piece);
    const bool can_stage = device != nullptr ? device->staging != nullptr : work.staging != nullptr;
    const bool only_nics = binding.key.backing == Backing::device;
    if (device != nullptr && can_stage && binding.key.backing == Backing::staged &&
        !binding.gpu_mapping_refused) {
        const Route& route = binding.route(routes_, host_origin());
        if (route.messages->rail->within_host) return {Method::gpu_copy, &route, device};
    }
    const bool cannot_confirm = work.write && cannot_confirm_writes(binding.key);
    if (cannot_confirm && (only_nics || (device != nullptr && !can_stage))) {
        throw Error(Fault::unsupported,
                    "on verbs, a write to or from this kind of memory must be read back; give the "
                    "target's region both rights");
    }
    if (device != nullptr && device->registration && !cannot_confirm) {
        const Route& route = binding.route(routes_, {device->distances, device});
        if (route.transfers_possible) return {Method::transfer, &route, device};
    }
    const Route& route = binding.route(routes_, host_origin());
    if (work.factor) return {Method::message, &route};
    if (can_stage && !only_nics) return {Method::staged_stripe, &route, device};
    if (device != nullptr || can_stage || (only_nics && !route.transfers_possible)) {
        throw Error(
            Fault::unsupported,
            "a device's memory needs RDMA, and no working lane has both sides' memory registered");
    }
    return {choose_for_buffer(request, route, whole_bytes), &route};
}

// For a piece whose local side is in host memory.
Connection::Method Connection::choose_for_buffer(const Request& request, const Route& route,
                                                 std::size_t whole_bytes) const {
    const Work& work = request.work;
    const Method method =
        choose_for_host(*request.binding, route, work.write, whole_bytes, work.layout.bytes());
    if (method == Method::direct && !request.devices.empty()) return Method::stripe;
    if (method == Method::transfer && request.cannot_pin) return Method::stripe;
    // Its notice needs a message anyway.
    if (method == Method::copy && work.write && work.notice &&
        Batch::suits(work.layout.bytes(), peer_->batch_room())) {
        return Method::message;
    }
    return method;
}

bool Connection::cannot_confirm_writes(const Key& key) const {
    return !allows(key.rights, Rights::read) &&
           std::ranges::any_of(worker_.engine.rails,
                               [](const auto& rail) { return rail->info().reads_writes_back; });
}

// For a piece of that size, in an operation of `total` bytes.
Connection::Method Connection::choose_for_host(const Binding& binding, const Route& route,
                                               bool write, std::size_t bytes,
                                               std::size_t total) const {
    if (binding.key.backing == Backing::device) return Method::transfer;
    if (binding.region->mapped() != nullptr) return Method::direct;
    const bool may_list = takes_lists_ && binding.key.in_host_memory();
    const Method in_software =
        always_goes_in_batches(bytes, may_list ? total : bytes) ? Method::message : Method::stripe;
    if (route.transfers.empty() || !route.transfers[0]->transfers || binding.key.rails.empty())
        return in_software;
    if (route.transfers[0]->rail->within_host) {
        return (bytes != total && bytes < shortest_listed) || binding.cross_memory_forbidden
                   ? in_software
                   : Method::copy;
    }
    if (write && cannot_confirm_writes(binding.key)) return in_software;
    const bool fits = bytes < usual_message && bytes <= Batch::longest_piece(peer_->batch_room());
    return fits ? Method::message : Method::transfer;
}

Path Connection::explain(Binding& binding, std::size_t bytes) {
    const Route& route = binding.route(routes_, host_origin());
    const Method method = choose_for_host(binding, route, true, bytes, bytes);
    Path path{Protocol::software, {}};
    if (method == Method::direct) path.protocol = Protocol::direct;
    if (method == Method::transfer) path.protocol = Protocol::rdma;
    if (method == Method::copy) path.protocol = Protocol::cross_memory;
    const bool striped =
        method != Method::direct && method != Method::message && !route.transfers.empty();
    for (const Lane* lane : striped ? route.transfers : std::vector{route.messages}) {
        if (lane != nullptr) path.lanes.push_back(peer_->describe(lane->pair));
    }
    return path;
}

Connection::Step Connection::issue_direct(Request& request) {
    Work& work = request.work;
    std::byte* const mapped = request.binding->region->mapped();
    if (mapped == nullptr) return Step::partial;  // another worker has just heard that it is gone
    if (work.layout.bytes() <= longest_locked_copy) {
        work.layout.copy_through(mapped, work.write);
        return Step::issued;
    }
    request.loose = true;
    Part& part = new_part(Part::Type::copy, &request, request.binding);
    part.state = Part::State::copying;
    part.write = work.write;
    copy_directly(part, mapped, std::exchange(work.layout, {}));
    return Step::issued;
}

void Connection::copy_directly(Part& part, std::byte* mapped, Layout layout) {
    worker_.copies.add(CopyWorker::Length::brief, [this, &part, mapped, write = part.write,
                                                   rest = std::move(layout)]() mutable {
        rest.copy_through(mapped, write, longest_copy_job);
        return [this, &part, mapped, &rest] {
            if (!rest.finished() && !part.request->follow_leader()) {
                copy_directly(part, mapped, std::move(rest));
                return;
            }
            part.state = Part::State::loose;
            drop_if_unheld(part);
        };
    });
}

// Packs as many pieces as fit in it and in its reply. One that could travel whole is not cut, since
// it may be a word that others watch.
Connection::Step Connection::issue_message(Request& request, Lane& lane) {
    if (!window_.has_room()) return Step::blocked;
    Work& work = request.work;
    Layout& layout = work.layout;
    Binding& binding = *request.binding;
    const Route& route = binding.route(routes_, host_origin());
    const bool is_strided = layout.is_uniform() && request.devices.empty();
    const auto goes_in_a_message = [&] {
        return work.factor || is_strided ||
               (request.device_of(layout.rest()) == nullptr &&
                choose_for_host(binding, route, work.write, layout.whole_bytes(), layout.bytes()) ==
                    Method::message);
    };
    std::size_t longest = Batch::longest_piece(peer_->batch_room());
    if (work.factor) longest = align_down(longest, Factor::longest);

    Part& part = new_part(Part::Type::batch, &request, &binding);
    part.batch.reset(peer_->batch_room(), worker_.pool);
    do {
        Piece piece = layout.rest();
        piece.bytes = std::min(piece.bytes, longest);
        if (!part.batch.try_add(binding.key.region, work.record_of(piece), piece.local)) break;
        layout.advance(piece.bytes);
        if (is_strided && !work.factor) add_blocks(part.batch, binding.key.region, work);
    } while (!layout.finished() && goes_in_a_message());

    // A signal can follow its data at once if they all go the same way, in order.
    const auto try_add_signal = [&] {
        if (work.update) return try_add(part.batch, *work.update);
        return work.notice && work.write && request.parts == 1 &&
               try_add_fragment(part.batch, *work.notice, work.notice->text.size());
    };
    if (layout.finished() && !request.loose && request.signal_binding != nullptr &&
        &request.signal_binding->connection == this && try_add_signal()) {
        let_go(*std::exchange(request.signal_binding, nullptr));
    }
    send(part, lane, true);
    return Step::partial;
}

Connection::Step Connection::issue_stripe(Request& request, const Way& way) {
    const Route& route = *way.route;
    const std::span<Lane* const> lanes =
        route.transfers.empty() ? std::span(&route.messages, 1) : std::span(route.transfers);
    Piece piece = request.work.layout.rest();
    const bool may_list =
        takes_lists_ && way.method == Method::stripe && request.binding->key.in_host_memory();
    Lane* const lane =
        choose_lane(lanes, may_list ? request.work.layout.estimate_rest() : piece.bytes);
    if (lane == nullptr || !window_.has_room_for_stripe()) return Step::blocked;
    const std::size_t room = align_down(peer_->room(), 64);
    const std::size_t most = std::min(room, lane->load.stripe(lanes.size() > 1));
    piece.bytes = std::min(piece.bytes, most);
    request.work.layout.advance(piece.bytes);
    request.loose = true;

    Part& part = new_part(Part::Type::stripe, &request, request.binding);
    part.piece = piece;
    part.write = request.work.write;
    part.lane = lane;
    if (may_list) extend(part, way, std::min(most, room - (most_extents * sizeof(Extent))));
    lane->load.on_start(part.piece.bytes, worker_.now);
    window_.add(part, true);
    if (way.method == Method::staged_stripe) {
        part.staging = way.device != nullptr ? way.device->staging : request.work.staging;
        part.staged = Buffer(piece.bytes, worker_.pool);
    }
    if (part.staging != nullptr && part.write) {
        stage(part);
    } else {
        queue(part);
    }
    return Step::partial;
}

// Adds the whole pieces that come next, for as long as they would go the same way.
void Connection::extend(Part& part, const Way& way, std::size_t most_bytes) {
    Request& request = *part.request;
    Layout& layout = request.work.layout;
    while (!layout.finished() && part.extents.size() < most_extents) {
        const Piece next = layout.rest();
        if (part.piece.bytes + next.bytes > most_bytes || request.device_of(next) != nullptr ||
            choose_for_host(*part.binding, *way.route, part.write, layout.whole_bytes(),
                            layout.bytes()) != way.method) {
            return;
        }
        part.add(next);
        layout.advance(next.bytes);
    }
}

// Copies a stripe from its GPU before it is sent, or to it once it has arrived.
void Connection::stage(Part& part) {
    part.state = Part::State::copying;
    worker_.copies.add(CopyWorker::Length::unbounded, [this, &part] {
        Status status = attempt([&] {
            auto* const on_gpu = static_cast<std::byte*>(part.piece.local);
            if (part.write) {
                part.staging->read(part.staged.data(), on_gpu, part.piece.bytes);
            } else {
                part.staging->write(on_gpu, part.staged.data(), part.piece.bytes);
            }
        });
        return [this, &part, status = std::move(status)] {
            part.state = Part::State::loose;
            part.request->fail(status);
            if (part.in_window && status.ok()) {
                send_again(part);
                return;
            }
            if (part.in_window) take_from_window(part, false);
            drop_if_unheld(part);
        };
    });
}

}  // namespace farside::rma
