// How work enters a worker: directly, in a batch, or as a request of its own.

#include "rma/stream.hpp"

#include "rma/engine.hpp"

namespace farside::rma {
namespace {

// The most that it could take of a batch.
std::size_t size_in_batch(const Work& work) {
    return (work.layout.pieces() * (Record::longest + 1)) + work.layout.bytes() +
           (work.update ? Record::longest : 0);
}

bool try_add_whole(Batch& batch, const Work& work) {
    if (!batch.has_room_for(size_in_batch(work))) return false;
    for (std::size_t i = 0; i < work.layout.pieces(); ++i) {
        const Piece piece = work.layout.at(i);
        batch.try_add(work.region->key().region, work.record_of(piece), piece.local);
    }
    if (work.update)
        batch.try_add(work.update->region->key().region, work.update->record(), work.update->old);
    return true;
}

}  // namespace

Stream::Stream(std::shared_ptr<Engine> engine, Worker& worker, Fencing fencing)
    : engine_(std::move(engine)),
      worker_(worker),
      state_(Worker::Turn(worker).initiator().new_stream(fencing)),
      own_address_(engine_->own_address()),
      by_region_(fencing == Fencing::strict) {}

Stream::~Stream() {  // NOLINT(*-exception-escape): only if out of memory
    if (engine_->is_inherited()) return;
    const Worker::Turn turn(worker_);
    turn.batcher().close(state_);
    turn.initiator().release(state_);
    turn.initiator().advance();
}

template <typename Fill>
[[gnu::always_inline]] inline Ticket Stream::open_batch(RemoteRegion& region, bool urgent,
                                                        Fill fill) {
    make_room();
    const Worker::Turn turn(worker_);
    Request& request = turn.initiator().new_batch(state_, region);
    fill(request.batch->batch);
    const Ticket ticket = request.ticket();
    const bool may_go_alone = urgent || !state_.in_session.load(std::memory_order_relaxed);
    if (may_go_alone && turn.batcher().try_send_alone(state_, request)) return ticket;
    turn.admit(state_, destination_of(region), request, urgent);
    return ticket;
}

[[gnu::always_inline]] inline Ticket Stream::submit_one(RemoteRegion& region, const Record& record,
                                                        void* result) {
    const bool has_buffer = record.data != nullptr || result != nullptr;
    if (!region.batches(record.bytes) || !record.is_allowed_by(region.key()) ||
        !region.peer().belongs_to(own_address_) ||
        (record.kind != Record::Kind::atomic && (!has_buffer || worker_.has_devices()))) {
        return submit_as_work(region, Record(record), result);
    }
    if (Ticket joined; state_.batches.any() && try_batch(region, record, result, &joined))
        return joined;
    return open_batch(region, false, [&](Batch& open) __attribute__((always_inline)) {
        open.start(region.key().region, record, result);
    });
}

[[gnu::hot]] Ticket Stream::put(RemoteRegion& region, std::size_t offset, const void* from,
                                std::size_t bytes) {
    return submit_one(region, Record::put(offset, from, bytes), nullptr);
}

[[gnu::hot]] Ticket Stream::get(RemoteRegion& region, std::size_t offset, void* result,
                                std::size_t bytes) {
    return submit_one(region, Record::get(offset, bytes), result);
}

[[gnu::hot]] Ticket Stream::update(RemoteRegion& region, std::size_t offset, const Atomic& atomic,
                                   void* result) {
    return submit_one(region, Record::update(offset, atomic, result != nullptr), result);
}

[[gnu::noinline]] Ticket Stream::submit_as_work(RemoteRegion& region, const Record& record,
                                                void* result) {
    if (record.kind == Record::Kind::atomic)
        return submit(Work::atomic({&region, record.offset, record.atomic, result}));
    const bool write = record.kind == Record::Kind::put;
    void* const local = write ? const_cast<std::byte*>(record.data) : result;
    return submit(Work::transfer(region, write, Layout(Piece{local, record.offset, record.bytes})));
}

Ticket Stream::submit(Work&& work) {
    try {
        check(work);
    } catch (const Error& error) {
        return refuse(error.status());
    }
    if (!work.notice) {
        if (do_directly(work)) return {};
        if (const Ticket joined = try_to_batch(work)) return joined;
    }
    return enqueue(std::move(work), {}, false);
}

Ticket Stream::submit_all(std::vector<Work>&& works) {
    if (works.size() < 2) return works.empty() ? Ticket() : submit(std::move(works[0]));
    try {
        for (const Work& work : works) check(work);
    } catch (const Error& error) {
        return refuse(error.status());
    }
    return enqueue([&](Initiator& initiator) -> Request& {
        return initiator.new_group(state_, std::move(works));
    });
}

void Stream::check(const Work& work) const {
    const auto key_of = [&](const RemoteRegion& region) -> const Key& {
        if (!region.peer().belongs_to(own_address_))
            throw Error("the region and the stream are of different engines");
        return region.key();
    };
    if (work.notice && !work.notice->peer->belongs_to(own_address_))
        throw Error("the peer and the stream are of different engines");
    if (work.region != nullptr)
        work.layout.check(key_of(*work.region), work.write ? Rights::write : Rights::read);
    if (work.update) key_of(*work.update->region).check(work.update->offset, work.update->atomic);
}

// A region that is revoked meanwhile has been unmapped by its owner, so this needs no lock.
bool Stream::do_directly(Work& work) const {
    std::byte* const data = work.region == nullptr ? nullptr : work.region->mapped();
    std::byte* const word = work.update ? work.update->region->mapped() : nullptr;
    if ((work.region != nullptr && data == nullptr) || (work.update && word == nullptr) ||
        work.factor || work.staging != nullptr || backlog() != 0 || has_failed() ||
        worker_.has_devices()) {
        return false;
    }
    if (data != nullptr) work.layout.copy_through(data, work.write);
    if (work.update && word != nullptr) work.update->apply_through(word);
    return true;
}

// The ticket is empty if it does not suit one.
Ticket Stream::try_to_batch(const Work& work) {
    if (size_in_batch(work) == 0) return {};  // a batch without a record has no room for its head
    RemoteRegion& region = work.first_region();
    const void* const destination = destination_of(region);
    const std::size_t room = region.batches(1) ? region.batch_room() : 0;
    if (work.layout.pieces() >= room || work.layout.bytes() >= room ||
        !Batch::suits(size_in_batch(work), room) ||
        (work.update && destination_of(*work.update->region) != destination) ||
        (work.region != nullptr && (work.staging != nullptr || worker_.has_devices()))) {
        return {};
    }
    const auto fill = [&](Batch& open) { return try_add_whole(open, work); };
    Ticket joined;
    if (state_.batches.try_fill(destination, fill, &joined)) return joined;
    return open_batch(region, false, fill);
}

[[gnu::hot]] Ticket Stream::start_batch(RemoteRegion& region, const Record& record, void* result,
                                        bool urgent) {
    return open_batch(region, urgent,
                      [&](Batch& open) { open.start(region.key().region, record, result); });
}

Ticket Stream::batch(RemoteRegion& region, const Record& record, void* result, bool urgent) {
    Ticket joined;
    if (!state_.batches.any() || !try_batch(region, record, result, &joined))
        return start_batch(region, record, result, urgent);
    if (urgent) push();
    return joined;
}

Ticket Stream::post_message(RemoteRegion& door, std::uint64_t box, ByteView text, bool urgent) {
    if (urgent && !state_.batches.any() &&
        text.size() - 1 < Batch::longest_piece(door.batch_room())) {
        return open_batch(door, true, [&](Batch& open) __attribute__((always_inline)) {
            open.start(door.key().region, Record::active_message(box, text), nullptr);
        });
    }
    Ticket last;
    while (!text.empty()) {
        const ByteView piece =
            text.first(std::min(text.size(), Batch::longest_piece(door.batch_room())));
        text = text.subspan(piece.size());
        last = batch(door, Record::active_message(box, piece), nullptr, urgent);
    }
    return last;
}

Ticket Stream::lease(RemoteRegion& region) { return enqueue(Work::get(region, {}), {}, true); }

Ticket Stream::enqueue(Work&& work, const Status& refusal, bool only_leases) {
    return enqueue([&](Initiator& initiator) -> Request& {
        Request& request = initiator.new_operation(state_, std::move(work), refusal);
        request.only_leases = only_leases;
        return request;
    });
}

template <typename Make>
Ticket Stream::enqueue(Make make_request) {
    make_room();
    const Worker::Turn turn(worker_);
    turn.context().read_clock();
    Request& request = make_request(turn.initiator());
    const Ticket ticket = request.ticket();
    turn.batcher().close(state_);
    state_.sequence.add(request, false);
    turn.initiator().start_ready(state_);
    turn.initiator().advance();
    return ticket;
}

template <typename Done>
[[gnu::noinline]] bool Stream::wait_for(Done done, Clock::time_point deadline) {
    const auto poll = [&](bool attentive, Clock::time_point now) {
        return worker_.poll(attentive, now, CopyWorker::Length::brief);
    };
    return wait_until(engine_->runtime(), poll, done, deadline);
}

// Every operation ends, if only because its peer is lost.
[[gnu::noinline]] void Stream::wait_for_room() {
    begin_flush();
    wait([&] { return state_.sequence.weight() < most_weight / 2; }, Clock::time_point::max());
}

bool Stream::wait(const std::function<bool()>& done, Clock::time_point deadline) {
    return wait_for(std::cref(done), deadline);
}

bool Stream::wait(std::uint64_t ticket, Clock::time_point deadline) {
    const Ticket awaited = worker_.ticket_of(ticket);
    begin_flush(awaited);
    // The answer may be there already.
    if (!awaited.done() && deadline != Clock::time_point::min())
        worker_.poll(true, unknown_time, CopyWorker::Length::brief);
    return awaited.done() || wait_for([awaited] { return awaited.done(); }, deadline);
}

bool Stream::poll(bool attentive, Clock::time_point now) {
    return worker_.poll(attentive, now, CopyWorker::Length::unbounded);
}

void Stream::cancel(std::uint64_t ticket) {
    const Worker::Turn turn(worker_);
    turn.context().read_clock();
    turn.initiator().cancel(ticket);
    turn.initiator().advance();
}

void Stream::watch(std::uint64_t ticket, std::uint64_t tag) {
    if (ticket != 0) begin_flush(worker_.ticket_of(ticket));
    Worker::Turn(worker_).initiator().watch(state_, ticket, tag);
}

bool Stream::has_ended(std::uint64_t ticket) const {
    return ticket == 0 || worker_.ticket_of(ticket).done();
}

void Stream::fence() {
    if (by_region_) push();
    state_.sequence.fence();
}

void Stream::push() {
    if (state_.batches.any()) Worker::Turn(worker_).batcher().send(state_);
}

std::uint64_t Stream::begin_flush() {
    std::uint64_t mark = 0;
    if (!idle()) {
        const Worker::Turn turn(worker_);
        turn.batcher().close(state_);
        mark = submitted();
        Initiator::begin_flush(state_);
        turn.initiator().start_ready(state_);
        turn.initiator().advance();
    }
    state_.sequence.note_flush();
    return mark;
}

Status Stream::failure() const {
    if (!has_failed()) return {};
    const Worker::Turn turn(worker_);
    return state_.sequence.failure();
}

Status Stream::take_failure() {
    if (!has_failed()) return {};
    const Worker::Turn turn(worker_);
    return state_.sequence.take_failure();
}

void Stream::keep_outcomes() {
    const Worker::Turn turn(worker_);
    state_.sequence.keep_outcomes();
}

void Stream::forget_outcomes_if(const std::function<bool()>& unwanted) {
    const Worker::Turn turn(worker_);
    if (unwanted()) state_.sequence.forget_outcomes();
}

Status Stream::look_up_outcome(std::uint64_t ticket) const {
    const Worker::Turn turn(worker_);
    return state_.sequence.outcome_of(ticket);
}

}  // namespace farside::rma
