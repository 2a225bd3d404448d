#include "rma/worker.hpp"

#include "rma/wire/observed_endpoint.hpp"

namespace farside::rma {
namespace {

// A thread that has polled since then is taken to be polling still.
constexpr Clock::duration attention_span = 250us;
constexpr Clock::duration moment = 100us;
// Short enough for a batch that is opened just after one begins to leave within a millisecond.
constexpr Clock::duration short_nap = 700us;
// For the providers' timers.
constexpr Clock::duration long_nap = 100ms;
constexpr Clock::duration longest_ack_delay = 500us;

}  // namespace

Worker::Worker(EngineContext& engine, std::size_t index, const RailSet& rails)
    : context_(engine, index, rails,
               [this](const std::function<void()>& finish) {
                   const std::scoped_lock lock(mutex_);
                   context_.read_clock();
                   finish();
                   initiator_.advance();
                   if (thread_) thread_->set_alarm_no_later_than(handover());
               }),
      target_(context_),
      initiator_(context_),
      batcher_(context_, initiator_),
      last_event_(context_.now),
      next_tick_(context_.now + engine.tick()) {}

void Worker::start_thread() {
    thread_.emplace([this](std::vector<pollfd>& wakers) { return background_round(wakers); })
        .start();
}

void Worker::keep_thread_close() {
    const bool soon = has_unannounced_work() || context_.links.owes_acks();
    if (thread_) thread_->set_alarm_no_later_than(soon ? handover() : batcher_.next_due());
}

bool Worker::see_to_copies(CopyWorker::Length longest) {
    if (!context_.engine.runtime.has_threads()) return false;
    const bool ran = context_.copies.run_one(longest);
    if (has_copies()) context_.copies.wake();
    return ran;
}

// A program that only sends must still take in its answers, and serve its peers.
[[gnu::noinline]] void Worker::Turn::admit(StreamState& stream, const void* destination,
                                           Request& batch, bool urgent) const {
    if (!worker_.batcher_.admit(stream, destination, batch, urgent) || worker_.closed_) return;
    worker_.progress(false);
    worker_.hold_thread_off();
}

// It throws only if memory runs out, and then there is no going on.
bool Worker::poll(bool attentive, Clock::time_point now,
                  CopyWorker::Length longest) noexcept {  // NOLINT(*-exception-escape)
    if (!mutex_.try_lock()) return false;
    context_.now = std::max(context_.now, now);
    // A poll that copies bulk is long, and the thread must not take that for the caller's absence.
    const bool may_be_long = initiator_.has_posted();
    const bool moved = !closed_ && progress(true);
    if (may_be_long || (!moved && now == unknown_time)) context_.read_clock();
    if (attentive) hold_thread_off();
    return leave(longest) || moved;
}

[[gnu::always_inline]] inline bool Worker::progress(bool waiting) {
    bool moved = batcher_.any_open() && send_due_batches(waiting);
    moved = serve_endpoints() || moved;
    if (context_.now >= next_tick_) tick();
    const Links& links = context_.links;
    if (links.owes_acks() || links.holds_any() || links.any_lost()) moved = tend_links() || moved;
    target_.advance();
    return initiator_.advance() || moved;
}

// A waiting thread has no more to add to its own batches. It may have added to another's, so those
// get only a little time.
[[gnu::noinline]] bool Worker::send_due_batches(bool waiting) {
    return batcher_.send_due(context_.now + (waiting ? Batcher::longest_wait - moment : 0us),
                             waiting);
}

[[gnu::always_inline]] inline bool Worker::serve_endpoints() {
    bool moved = false;
    // A handler may open another, for which there is room.
    for (const auto& [rail, endpoint] : context_.endpoints) {
        polled_rail_ = rail;
        try {
            moved = endpoint->poll(*this) || moved;
        } catch (const Error& error) {
            context_.warn(polled_rail_, error.what());
        }
        target_.end_placing();
    }
    return moved;
}

[[gnu::noinline]] bool Worker::tend_links() {
    Links& links = context_.links;
    links.send_acks(context_.now - longest_ack_delay);
    const bool moved = links.holds_any() && links.retry();
    if (!links.any_lost()) return moved;
    for (const auto& [link, why] : links.take_lost()) {
        target_.lose(*link);
        initiator_.lose(*link, why);
    }
    return moved;
}

[[gnu::noinline]] void Worker::tick() {
    const Clock::duration period = context_.engine.tick();
    next_tick_ = std::max(next_tick_ + period, context_.now + (period / 2));
    ++context_.ticks;
    for (const auto& [rail, endpoint] : context_.endpoints) endpoint->tick();
    target_.tick();
    initiator_.tick();
    context_.links.tick();
}

bool Worker::has_unannounced_work() const {
    return initiator_.needs_polling() || initiator_.has_posted() || target_.needs_polling() ||
           context_.links.holds_any() || context_.links.any_lost();
}

Clock::duration Worker::background_round(std::vector<pollfd>& wakers) {
    const Clock::time_point now = context_.engine.runtime.now();
    if (AmHandler* const handler = context_.engine.am_handler;
        handler != nullptr && context_.index == 0 && now >= next_call_on_handler_) {
        next_call_on_handler_ = now + 5ms;
        handler->send_overdue();
    }
    // Those who poll put the alarm off for as long as they do, so they are never interrupted.
    if (now - attended_at_.load() < attention_span && now < batcher_.next_due() && thread_) {
        thread_->set_alarm_no_later_than(std::min(now + short_nap, batcher_.next_due()));
        return long_nap;
    }
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return now - attended_at_.load() < 8 * short_nap ? short_nap : moment;
    context_.now = std::max(context_.now, now);
    Clock::duration nap{};
    if (progress(false)) {
        last_event_ = now;
    } else {
        context_.links.send_acks();
        bool unannounced = has_unannounced_work();
        for (const auto& [rail, endpoint] : context_.endpoints) {
            const int descriptor = endpoint->prepare_to_wait();
            if (descriptor >= 0) wakers.push_back({descriptor, POLLIN, 0});
            unannounced = unannounced || descriptor < 0;
        }
        // Naps grow until idling costs next to nothing.
        const Clock::duration idle = now - last_event_;
        nap = unannounced
                  ? std::clamp<Clock::duration>(std::max(std::min(idle / 8, short_nap), idle / 128),
                                                20us, long_nap / 8)
                  : std::clamp<Clock::duration>(idle / 2, long_nap / 10, long_nap);
        nap =
            std::clamp<Clock::duration>(std::min(batcher_.next_due(), next_tick_) - now, 1us, nap);
    }
    lock.unlock();
    if (has_copies()) context_.copies.wake();
    return nap;
}

Clock::time_point Worker::handover() const {
    return std::min(context_.now + short_nap, batcher_.next_due());
}

[[gnu::always_inline]] inline void Worker::hold_thread_off() {
    attended_at_.store(context_.now, std::memory_order_relaxed);
    if (thread_ && thread_->alarm() < handover() - (short_nap / 2)) thread_->set_alarm(handover());
}

std::optional<EndpointEvents::Places> Worker::place(ByteView head, std::size_t payload_bytes,
                                                    std::size_t arrived) {
    const auto kind = static_cast<Kind>(head[offsetof(Head, kind)]);
    if (kind < Kind::write || kind > Kind::data) return std::nullopt;
    target_.end_placing();
    const std::optional<Head> read = Head::read(head, head.size() + payload_bytes);
    if (!read) return Places();
    if (read->acked != 0) initiator_.on_ack(*read);
    places_.clear();
    if (kind == Kind::data) {
        initiator_.place(*read, places_);
    } else {
        target_.place(*read, arrived, places_);
    }
    auto first = places_.begin();
    for (; first != places_.end() && arrived >= first->size(); ++first) arrived -= first->size();
    if (first != places_.end()) *first = first->subspan(arrived);
    return Places(first, places_.end());
}

void Worker::on_placed(ByteView head) {
    const Head placed = Head::of_placed(head);
    if (placed.kind != Kind::data) {
        target_.on_placed(placed);
    } else {
        initiator_.on_placed(placed);
    }
}

[[gnu::hot]] void Worker::on_message(ByteView message, int file) {
    Head head;
    if (!head.try_read(message, message.size())) return;
    target_.end_placing();
    if (head.acked != 0) initiator_.on_ack(head);
    if (head.kind == Kind::batch) {
        serve_batch(head, message.subspan(Head::usual_size));
    } else if (head.kind == Kind::reply) {
        take_reply(head, message.subspan(Head::usual_size), file);
    } else if (head.kind != Kind::ack) {
        on_other_message(head, message.subspan(head.size()), file);
    }
}

[[gnu::always_inline]] inline void Worker::serve_batch(const Head& head, ByteView records) {
    try {
        target_.serve_batch(head, records);
    } catch (const Error&) {  // NOLINT(*-empty-catch): anyone can send us nonsense
    }
}

[[gnu::always_inline]] inline void Worker::take_reply(const Head& head, ByteView payload,
                                                      int file) {
    Lane* const lane = initiator_.lanes.find(head.to);
    if (lane != nullptr && !lane->connection->try_take_reply(*lane, head, payload))
        on_other_message(head, payload, file);
}

[[gnu::noinline]] void Worker::on_other_message(const Head& head, ByteView payload, int file) {
    try {
        if (head.is_for_target()) {
            target_.serve(polled_rail_, head, payload);
        } else {
            initiator_.receive(head, payload, file);
        }
    } catch (const Error&) {  // NOLINT(*-empty-catch): anyone can send us nonsense
    }
}

void Worker::on_immediate(std::uint32_t data) {
    target_.end_placing();
    target_.on_immediate(data);
}

void Worker::on_done(void* context, std::string_view error) {
    Part& part = *static_cast<Part*>(context);
    part.lane->connection->on_done(part, error);
}

void Worker::on_lost(Destination destination, std::string_view why) {
    context_.links.on_lost(polled_rail_, destination, why);
}

void Worker::stop_thread() {
    if (thread_) thread_->stop();
    const Turn turn(*this);
    batcher_.send_due(Clock::time_point::max(), true);
}

bool Worker::is_sending() {
    const Turn turn(*this);
    return initiator_.is_sending() || context_.links.is_sending() ||
           std::ranges::any_of(context_.endpoints,
                               [](const auto& open) { return open.endpoint->sending(); });
}

void Worker::end_traffic(bool tell_peers) {
    {
        const Turn turn(*this);
        target_.refuse_all();
        initiator_.close(tell_peers);
        initiator_.advance();
    }
    context_.copies.stop();
}

void Worker::send_last_answers(bool tell_peers) {
    const Turn turn(*this);
    context_.links.send_noted_acks();
    if (tell_peers) target_.say_closed();
}

// Ticks are what an endpoint waits for before it closes a port with others' messages in it.
void Worker::finish_closing() {
    for (bool busy = true; busy;) {
        context_.copies.stop();
        const Turn turn(*this);
        initiator_.advance();
        busy = initiator_.has_posted();
        if (busy) {
            for (const auto& [rail, endpoint] : context_.endpoints) endpoint->tick();
            serve_endpoints();
        }
        closed_ = !busy;
    }
    for (const auto& [rail, endpoint] : context_.endpoints) {
        if (const auto* observed = dynamic_cast<ObservedEndpoint*>(endpoint.get()))
            observed->print_statistics();
    }
}

}  // namespace farside::rma
