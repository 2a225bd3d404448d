#pragma once

#include "rma/context.hpp"
#include "rma/target/applier.hpp"
#include "rma/wire/record_reader.hpp"

namespace farside::rma {

// The far end of a peer's lane.
struct InboundLane {
    std::uint64_t token = 0;
    std::uint64_t cookie = 0;
    Link* link = nullptr;
    std::shared_ptr<Session> session;
    std::vector<Link*> origins;  // of its transfers
    std::uint32_t origin_serial = 0;
    unsigned quiet_ticks = 0;
};

class InboundLanes {
  public:
    // By the part of the token that immediate data has room for.
    using Table = std::unordered_map<std::uint32_t, InboundLane>;

    // Null for a stranger's guess.
    InboundLane* find(std::uint64_t token) {
        if (latest_ != nullptr && latest_->token == token) return latest_;
        InboundLane* const lane = find_short(immediate_for(token));
        return lane != nullptr && lane->token == token ? latest_ = lane : nullptr;
    }
    InboundLane* find_short(std::uint32_t immediate) {
        const auto found = table_.find(immediate_for(immediate));
        return found == table_.end() ? nullptr : &found->second;
    }
    InboundLane& add(std::uint64_t token) { return table_[immediate_for(token)]; }
    Table::iterator erase(Table::iterator entry) {
        latest_ = nullptr;
        return table_.erase(entry);
    }

    Table::iterator begin() { return table_.begin(); }
    Table::iterator end() { return table_.end(); }
    std::size_t size() const { return table_.size(); }

  private:
    Table table_;
    InboundLane* latest_ = nullptr;
};

// Applies each request once, and answers it. Callers hold the lock of the lane's session.
class Responder {
  public:
    Responder(WorkerContext& worker, InboundLanes& lanes) : worker_(worker), lanes_(lanes) {}

    void serve(InboundLane& lane, const Head& head, ByteView payload);
    // The short way, for a batch of one word or one active message that has come in its turn.
    // Returns false for serve().
    inline bool try_serve_single(InboundLane& lane, const Head& head, ByteView records);
    // Adds where a write's payload belongs, from its start, and as far as the bytes that have
    // `arrived` tell. It adds nothing if the payload is not wanted.
    void place(InboundLane& lane, const Head& head, std::size_t arrived,
               std::vector<os::Bytes>& places);
    void on_placed(InboundLane& lane, const Head& head);
    // For a write's immediate data.
    void count(InboundLane& lane, std::uint32_t counter);

    // These need no session's lock.
    void advance() {
        if (withdrawing_) advance_withdrawals();
    }
    bool is_withdrawing() const { return withdrawing_; }

  private:
    using Entry = ReceiveWindow::Entry;

    // A request that is being served.
    struct Turn {
        InboundLane& lane;
        std::uint64_t number;
        Entry& entry;
        bool prompt;
    };

    bool try_deliver(Entry& entry, std::uint64_t region, std::uint64_t box, ByteView text) const;
    void serve_batch(const Turn& turn, ByteView records);
    void defer_batch(const Turn& turn, const Applier& applier, ByteView records, std::size_t from);
    void serve_held(InboundLane& lane);
    void serve_signal(const Turn& turn, ByteView payload);
    void serve_read(const Turn& turn, const Head& head, ByteView payload);
    void serve_lease(const Turn& turn, ByteView payload);
    void serve_withdraw(const Turn& turn, ByteView payload);
    // Null if it has been refused.
    const LocalRegion* check_stripe(const Turn& turn, const Head& head, const Record& record);
    // Adds the extents' ranges, and returns their size. That is 0 if it has been refused.
    std::size_t check_list(const Turn& turn, const Head& head, ByteView table,
                           std::vector<os::Bytes>& ranges);
    void place_list(const Turn& turn, const Head& head, std::size_t arrived,
                    std::vector<os::Bytes>& places);
    template <typename Work>
    void defer(const Turn& turn, Kind kind, Buffer fetched, Work work);

    void refuse(const Turn& turn, Refusal refusal);
    void answer(const Turn& turn);
    void advance_withdrawals();

    WorkerContext& worker_;
    InboundLanes& lanes_;
    std::vector<os::Bytes> gathered_;  // for the read that is being served
    bool withdrawing_ = false;
    Clock::time_point next_withdrawal_step_;
};

[[gnu::always_inline]] inline bool Responder::try_serve_single(InboundLane& lane, const Head& head,
                                                               ByteView records) {
    ReceiveWindow& window = lane.session->window;
    Entry* const entry = window.admit(head.number, head.lead);
    if (entry == nullptr || entry->state != Entry::State::awaited || window.holds_any() ||
        !window.is_due(head.number, head.follows)) {
        return false;
    }
    bool delivered = false;
    const auto apply = [&](std::uint64_t id, const Record& record) __attribute__((always_inline)) {
        if (record.kind == Record::Kind::active_message)
            return delivered = try_deliver(*entry, id, record.offset, {record.data, record.bytes});
        if (record.kind > Record::Kind::get || record.bytes > entry->short_reply.size())
            return false;
        const LocalRegion* const region = worker_.regions.find(id);
        if (region == nullptr || !region->key.in_host_memory() ||
            !record.is_allowed_by(region->key))
            return false;
        apply_to(region->range.data(), record, entry->short_reply.data());
        entry->reply_bytes = record.fetches ? static_cast<std::uint32_t>(record.bytes) : 0;
        return true;
    };
    if (!RecordReader::try_single(records, apply)) return false;
    cpu::finish_loads();
    entry->state = Entry::State::applied;
    ++lane.link->requests_heard;
    if (delivered && head.prompt == 0 && entry->refusal.fault == Fault::none &&
        worker_.engine.am_handler.load(std::memory_order_acquire)->acks_may_wait()) {
        worker_.links.note_ack(*lane.link, lane.cookie, head.number);
        return true;
    }

    std::array<std::byte, Head::usual_size + sizeof entry->short_reply> reply;  // NOLINT(*-init)
    std::memcpy(&reply[Head::usual_size], entry->short_reply.data(), sizeof entry->short_reply);
    if (entry->reply_bytes == 0 ||
        !worker_.links.try_send_short(*lane.link, Head::of(Kind::reply, lane.cookie, head.number),
                                      {reply.data(), Head::usual_size + entry->reply_bytes})) {
        answer({lane, head.number, *entry, head.prompt != 0});
    }
    return true;
}

}  // namespace farside::rma
