#include "rma/target/responder.hpp"

#include "base/error.hpp"
#include "rma/wire/extent.hpp"

namespace farside::rma {
namespace {

using State = ReceiveWindow::Entry::State;

std::size_t room_for_reply(const InboundLane& lane) {
    return lane.link->info->address.max_message - sizeof(Head);
}

Fault fault_of(const std::exception& error) {
    const auto* const ours = dynamic_cast<const Error*>(&error);
    return ours != nullptr ? ours->fault() : Fault::no_resources;
}

}  // namespace

// A read, a lease and a withdrawal may be done any number of times, so their answers are not kept.
void Responder::serve(InboundLane& lane, const Head& head, ByteView payload) {
    ReceiveWindow& window = lane.session->window;
    Entry* const entry = window.admit(head.number, head.lead);
    if (entry == nullptr || entry->state == State::held || entry->state == State::running) return;
    const Turn turn{lane, head.number, *entry, head.prompt != 0};
    if (entry->state == State::counting) {
        if (head.kind == Kind::signal && payload.empty()) refuse(turn, {Fault::cancelled});
        return;
    }
    if (entry->state == State::awaited) {
        ++lane.link->requests_heard;
    } else if (head.kind == Kind::batch || head.kind == Kind::signal ||
               entry->refusal.fault != Fault::none) {
        answer(turn);
        return;
    }

    if (head.kind == Kind::batch && !window.is_due(head.number, head.follows)) {
        window.hold(*entry, head, Buffer::copy_of(payload, worker_.pool));
    } else if (head.kind == Kind::batch) {
        serve_batch(turn, payload);
        if (window.holds_any()) serve_held(lane);
    } else if (head.kind == Kind::signal) {
        serve_signal(turn, payload);
    } else if (head.kind == Kind::read) {
        serve_read(turn, head, payload);
    } else if (head.kind == Kind::lease) {
        serve_lease(turn, payload);
    } else if (head.kind == Kind::withdraw) {
        serve_withdraw(turn, payload);
    } else {
        refuse(turn, {Fault::malformed, head.region});  // a write of nothing
    }
}

[[gnu::noinline]] bool Responder::try_deliver(Entry& entry, std::uint64_t region, std::uint64_t box,
                                              ByteView text) const {
    const LocalRegion* const door = worker_.regions.find(region);
    AmHandler* const handler = worker_.engine.am_handler.load(std::memory_order_acquire);
    if (door == nullptr || handler == nullptr || !door->key.in_host_memory() ||
        !allows(door->key.rights, Rights::write)) {
        return false;
    }
    try {
        handler->deliver(box, text);
    } catch (const std::exception& error) {
        entry.refusal = {fault_of(error), region};
    }
    return true;
}

void Responder::serve_batch(const Turn& turn, ByteView records) {
    Applier applier(worker_.regions, worker_.engine.am_handler.load(std::memory_order_acquire));
    try {
        const Applier::Plan plan =
            applier.check(records, std::min(room_for_reply(turn.lane), largest_batch));
        std::byte* const fetched = turn.entry.reserve(plan.fetched, worker_.pool);
        if (const auto stalled = plan.staged ? 0 : applier.try_apply(records, fetched)) {
            defer_batch(turn, applier, records, *stalled);
            return;
        }
    } catch (const std::exception& error) {
        turn.entry.refusal = {fault_of(error), applier.latest_id()};
    }
    turn.entry.state = State::applied;
    answer(turn);
}

void Responder::serve_held(InboundLane& lane) {
    ReceiveWindow& window = lane.session->window;
    while (const std::optional<std::uint64_t> number = window.take_due()) {
        Entry& entry = *window.find(*number);
        const Buffer records = std::move(entry.bytes);
        serve_batch({lane, *number, entry, entry.prompt}, records.view());
    }
}

void Responder::serve_signal(const Turn& turn, ByteView payload) {
    if (payload.size() <= sizeof(Count)) {
        refuse(turn, {Fault::cancelled});
        return;
    }
    const auto count = decode<Count>(payload.first(sizeof(Count)));
    const ByteView records = payload.subspan(sizeof(Count));
    Session& session = *turn.lane.session;
    if (count.counter >= counters_per_session) {
        refuse(turn, {Fault::malformed});
    } else if (session.window.has_reached(count)) {
        serve_batch(turn, records);
    } else {
        session.window.await(turn.entry, count, session.epoch,
                             Buffer::copy_of(records, worker_.pool));
    }
}

void Responder::count(InboundLane& lane, std::uint32_t counter) {
    ReceiveWindow& window = lane.session->window;
    const std::optional<std::uint64_t> number = window.count(counter, lane.session->epoch);
    if (!number) return;
    Entry& entry = *window.find(*number);
    const Buffer records = std::move(entry.bytes);
    serve_batch({lane, *number, entry, true}, records.view());
}

// `work(fetched)` runs on the copy worker, and returns a Refusal. The answer to a `read` is not
// kept.
template <typename Work>
void Responder::defer(const Turn& turn, Kind kind, Buffer fetched, Work work) {
    const auto finish = [this, session = turn.lane.session, token = turn.lane.token,
                         number = turn.number, kind](ByteView result, Refusal refusal) {
        const std::scoped_lock lock(session->lock);
        --session->running;
        Entry* const entry = session->window.find(number);
        if (entry == nullptr) return;
        entry->state = State::applied;
        entry->refusal = refusal;
        if (kind != Kind::read)
            std::ranges::copy(result, entry->reserve(result.size(), worker_.pool));
        InboundLane* const lane = lanes_.find(token);
        if (lane == nullptr) return;
        if (kind == Kind::read && refusal.fault == Fault::none) {
            worker_.links.send(*lane->link, Head::of(Kind::data, lane->cookie, number), result);
        } else {
            answer({*lane, number, *entry, true});
        }
        if (!session->closed) serve_held(*lane);
    };
    worker_.copies.add(CopyWorker::Length::unbounded,
                       [finish, fetched = std::move(fetched), work = std::move(work)]() mutable {
                           const Refusal refusal = work(fetched.data());
                           return [&, refusal] { finish(fetched.view(), refusal); };
                       });
    turn.entry.state = State::running;
    ++turn.lane.session->running;
}

// The job holds its regions, so that revoking one waits for it.
void Responder::defer_batch(const Turn& turn, const Applier& applier, ByteView records,
                            std::size_t from) {
    defer(turn, Kind::batch, Buffer::copy_of(turn.entry.reply(), worker_.pool),
          [regions = applier.regions_of(records), copy = Buffer::copy_of(records, worker_.pool),
           handler = worker_.engine.am_handler.load(), from](std::byte* fetched) -> Refusal {
              Applier patient(regions, handler);
              try {
                  patient.finish(copy.view(), fetched, from);
                  return {};
              } catch (const std::exception& error) {
                  return {fault_of(error), patient.latest_id()};
              }
          });
}

namespace {

// `source` holds a put's data.
auto staged_stripe(std::shared_ptr<const LocalRegion> region, Record record, Buffer source) {
    return [region = std::move(region), record,
            source = std::move(source)](std::byte* fetched) -> Refusal {
        try {
            apply_staged(*region, record, fetched);
            return {};
        } catch (const std::exception& error) {
            return {fault_of(error), region->key.region};
        }
    };
}

}  // namespace

const LocalRegion* Responder::check_stripe(const Turn& turn, const Head& head,
                                           const Record& record) {
    try {
        const LocalRegion& region = Applier(worker_.regions, nullptr).find(head.region);
        record.check(region.key);
        if (record.bytes > room_for_reply(turn.lane)) throw Error(Fault::malformed, "a bad stripe");
        return &region;
    } catch (const Error& error) {
        refuse(turn, {error.fault(), head.region});
        return nullptr;
    }
}

std::size_t Responder::check_list(const Turn& turn, const Head& head, ByteView table,
                                  std::vector<os::Bytes>& ranges) {
    try {
        const LocalRegion& region = Applier(worker_.regions, nullptr).find(head.region);
        const Rights needed = head.kind == Kind::read ? Rights::read : Rights::write;
        Decoder decoder(table, "table");
        decoder.require(turn.lane.link->info->takes_lists && region.staging == nullptr &&
                        !table.empty() && table.size() % sizeof(Extent) == 0 &&
                        table.size() <= most_extents * sizeof(Extent));
        std::size_t total = 0;
        for (std::size_t left = table.size() / sizeof(Extent); left != 0; --left) {
            Extent extent;
            decoder(extent);
            region.key.check(extent.offset, extent.bytes, needed);
            total += extent.bytes;
            decoder.require(extent.bytes != 0 && total <= room_for_reply(turn.lane));
            ranges.push_back(region.range.subspan(extent.offset, extent.bytes));
        }
        return total;
    } catch (const Error& error) {
        refuse(turn, {error.fault(), head.region});
        return 0;
    }
}

void Responder::serve_read(const Turn& turn, const Head& head, ByteView payload) {
    if (payload.size() != sizeof(Extent)) {
        gathered_.clear();
        if (check_list(turn, head, payload, gathered_) == 0) return;
        turn.entry.state = State::applied;
        worker_.links.send(*turn.lane.link, Head::of(Kind::data, turn.lane.cookie, turn.number),
                           Outgoing{.head = {}, .payload = {}, .lasts = true, .list = gathered_});
        return;
    }
    const auto extent = decode<Extent>(payload);
    const Record get = Record::get(extent.offset, extent.bytes);
    const LocalRegion* const region = check_stripe(turn, head, get);
    if (region == nullptr) return;
    if (region->staging != nullptr) {
        defer(turn, Kind::read, Buffer(get.bytes, worker_.pool),
              staged_stripe(worker_.regions.hold(head.region), get, {}));
        return;
    }
    turn.entry.state = State::applied;
    worker_.links.send(
        *turn.lane.link, Head::of(Kind::data, turn.lane.cookie, turn.number),
        Outgoing{
            .head = {}, .payload = region->range.subspan(get.offset, get.bytes), .lasts = true});
}

void Responder::place(InboundLane& lane, const Head& head, std::size_t arrived,
                      std::vector<os::Bytes>& places) {
    Entry* const entry = lane.session->window.admit(head.number, head.lead);
    if (entry == nullptr) return;
    const Turn turn{lane, head.number, *entry, head.prompt != 0};
    if (entry->state == State::applied) answer(turn);
    if (entry->state != State::awaited) return;
    ++lane.link->requests_heard;
    if (head.kind == Kind::write_list) {
        place_list(turn, head, arrived, places);
        return;
    }
    const LocalRegion* const region =
        check_stripe(turn, head, Record::put(head.offset, nullptr, head.payload_bytes));
    if (region == nullptr) return;
    if (region->staging != nullptr && entry->bytes.size() != head.payload_bytes)
        entry->bytes = Buffer(head.payload_bytes, worker_.pool);
    places.push_back(region->staging != nullptr
                         ? entry->bytes.view()
                         : region->range.subspan(head.offset, head.payload_bytes));
}

// The table is checked again each time, since the region may have gone meanwhile.
void Responder::place_list(const Turn& turn, const Head& head, std::size_t arrived,
                           std::vector<os::Bytes>& places) {
    Buffer& table = turn.entry.bytes;
    const std::size_t table_bytes = head.offset * sizeof(Extent);
    if (head.offset - 1 >= most_extents || table_bytes >= head.payload_bytes ||
        (arrived != 0 && table.size() != table_bytes)) {
        refuse(turn, {Fault::malformed, head.region});
        return;
    }
    if (table.size() != table_bytes) table = Buffer(table_bytes, worker_.pool);
    places.push_back(table.view());
    if (arrived < table_bytes) return;
    const std::size_t total = check_list(turn, head, table.view(), places);
    if (table_bytes + total == head.payload_bytes) return;
    places.clear();
    if (total != 0) refuse(turn, {Fault::malformed, head.region});
}

void Responder::on_placed(InboundLane& lane, const Head& head) {
    Entry* const entry = lane.session->window.find(head.number);
    if (entry == nullptr || entry->state != State::awaited) return;
    const Turn turn{lane, head.number, *entry, head.prompt != 0};
    const std::shared_ptr<const LocalRegion>& region = worker_.regions.hold(head.region);
    if (region->staging == nullptr) {
        entry->state = State::applied;
        answer(turn);
        return;
    }
    const Record put = Record::put(head.offset, entry->bytes.data(), head.payload_bytes);
    defer(turn, Kind::write, {}, staged_stripe(region, put, std::move(entry->bytes)));
}

void Responder::serve_lease(const Turn& turn, ByteView payload) {
    const auto request = decode<LeaseRequest>(payload);
    Link& link = *turn.lane.link;
    try {
        const bool within_host = link.info->within_host;
        if (worker_.regions.find(request.region) == nullptr)
            throw Error(Fault::revoked, "no such region");
        const Grant grant = worker_.engine.leases.grant(turn.lane.session, request, within_host);
        turn.entry.state = State::applied;
        worker_.links.send(link, Head::of(Kind::reply, turn.lane.cookie, turn.number),
                           encode(grant, worker_.links.scratch), grant.file);
    } catch (const Error& error) {
        refuse(turn, {error.fault(), request.region});
    }
}

void Responder::serve_withdraw(const Turn& turn, ByteView payload) {
    const bool dead = worker_.engine.leases.withdraw(decode<Withdraw>(payload));
    withdrawing_ = withdrawing_ || !dead;
    turn.entry.state = State::applied;
    worker_.links.send(*turn.lane.link, Head::of(Kind::reply, turn.lane.cookie, turn.number),
                       encode(dead, worker_.links.scratch));
}

void Responder::advance_withdrawals() {
    if (worker_.now < next_withdrawal_step_) return;
    next_withdrawal_step_ = Clock::time_point::max();
    worker_.copies.add(CopyWorker::Length::unbounded, [this] {
        worker_.engine.leases.advance(worker_.engine.runtime.now());
        return [this] {
            withdrawing_ = worker_.engine.leases.is_withdrawing();
            next_withdrawal_step_ = worker_.now + (worker_.engine.tick() / 16);
        };
    });
}

void Responder::refuse(const Turn& turn, Refusal refusal) {
    turn.entry.state = State::applied;
    turn.entry.refusal = refusal;
    answer(turn);
}

// A request that has a reply is in no ack, which could overtake that.
void Responder::answer(const Turn& turn) {
    Links& links = worker_.links;
    Link& link = *turn.lane.link;
    if (turn.entry.refusal.fault != Fault::none) {
        links.send(link, Head::of(Kind::refusal, turn.lane.cookie, turn.number),
                   encode(turn.entry.refusal, links.scratch));
    } else if (turn.entry.reply_bytes != 0) {
        links.send(link, Head::of(Kind::reply, turn.lane.cookie, turn.number), turn.entry.reply());
    } else {
        links.owe_ack(link, turn.lane.cookie, turn.number);
        if (turn.prompt) links.send_ack(link);
    }
}

}  // namespace farside::rma
