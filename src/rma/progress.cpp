// How an engine makes progress: for whoever waits, and otherwise in its own thread.

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "rma/engine.hpp"

namespace farside::rma {
namespace {

// A thread that has polled since then is taken to be polling still.
constexpr Clock::duration attention_span = 250us;
constexpr Clock::duration moment = 100us;
// Short enough for a batch that is opened just after one begins to leave within a millisecond.
constexpr Clock::duration short_nap = 700us;
// For the providers' timers.
constexpr Clock::duration long_nap = 100ms;
constexpr Clock::duration longest_receipt_delay = 500us;

}  // namespace

bool Engine::busy() {
    const std::scoped_lock lock(mutex_);
    return initiator_.busy() || batcher_.any_open();
}

bool Engine::poll(bool attentive, Clock::time_point now) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || closed_) return false;
    if (attentive) hold_thread_off(now);
    const bool moved = progress(now, true);
    if (moved) keep_thread_close();
    return moved;
}

bool Engine::wait(const std::function<bool()>& done, Clock::time_point deadline) {
    Clock::time_point last_event = Clock::now();
    while (!done()) {
        const Clock::time_point now = Clock::now();
        const bool attentive = now - last_event < 2ms;
        const bool moved = poll(attentive, now);
        if (now >= deadline) return done();
        if (moved) {
            last_event = now;
        } else if (attentive) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(std::min<Clock::duration>((now - last_event) / 32, 1ms));
        }
    }
    return true;
}

// A waiting thread has no more to add to its own batches. It may have added to another's, so those
// get only a little time.
bool Engine::progress(Clock::time_point now, bool waiting) {
    const bool sent =
        batcher_.send_due(waiting ? now + Batcher::longest_wait - moment : now, waiting);
    mail_.send_receipts(now - longest_receipt_delay);
    const bool moved = serve_rails();
    if (now >= next_tick_) tick(now);
    return moved || sent;
}

void Engine::tick(Clock::time_point now) {
    next_tick_ = std::max(next_tick_ + switchboard_.tick(), now + (switchboard_.tick() / 2));
    target_.tick(now);
    const std::set<std::size_t> stuck = initiator_.tick();
    for (std::size_t rail = 0; rail < rails_.open.size(); ++rail) {
        // By messages for lost peers. It must be cleared before the others seem lost too.
        unsigned& clogged = ticks_clogged_.at(rail);
        clogged = rails_.open[rail]->is_clogged() ? clogged + 1 : 0;
        if (stuck.contains(rail) || clogged > switchboard_.ticks_in_timeout() / 2) restart(rail);
    }
    initiator_.advance();
}

// The last resort, for a provider that neither ends an operation nor fails it. Other peers' traffic
// on that rail is sent again.
void Engine::restart(std::size_t rail) {
    Rail& stuck = *rails_.open[rail];
    try {
        if (!stuck.restart(*this)) return;
    } catch (const Error& error) {
        warn_of(stuck, error);
        return;
    }
    initiator_.greet_again(stuck);
    target_.announce_move(stuck, rail);
    Address moved = Address::unpack(packed_addresses_.back());
    moved.rails[rail] = stuck.info().address;
    packed_addresses_.push_back(moved.pack());
}

void Engine::warn_of(const Rail& rail, const Error& error) {
    if (std::exchange(last_warning_, error.what()) != error.what())
        log("warning: {}: rail {}: {}", name_, rail.info().address.name, error.what());
}

bool Engine::serve_rails() {
    bool moved = false;
    for (const std::unique_ptr<Rail>& rail : rails_.open) {
        try {
            moved = rail->poll(*this) || moved;
        } catch (const Error& error) {
            warn_of(*rail, error);
        }
    }
    moved = initiator_.advance() || moved;
    return mail_.retry(*this) || moved;
}

Clock::duration Engine::background_round(ProgressThread& thread, std::vector<pollfd>& wakers) {
    const Clock::time_point now = Clock::now();
    // Those who poll put the alarm off for as long as they do, so they are never interrupted.
    if (now - attended_at_.load() < attention_span && now < batcher_.next_due()) {
        thread.set_alarm_no_later_than(handover(now));
        return long_nap;
    }
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return moment;
    if (progress(now, false)) {
        last_event_ = now;
        return {};
    }
    mail_.send_receipts();

    bool unannounced = initiator_.needs_polling() || mail_.busy();
    for (const std::unique_ptr<Rail>& rail : rails_.open) {
        if (rail->wait_fd() < 0 || !rail->ready_to_wait()) {
            unannounced = true;
        } else {
            wakers.push_back({rail->wait_fd(), POLLIN, 0});
        }
    }
    // Naps grow until idling costs next to nothing.
    const Clock::duration idle = now - last_event_;
    const Clock::duration nap =
        unannounced ? std::clamp<Clock::duration>(
                          std::max(std::min(idle / 8, short_nap), idle / 128), 20us, long_nap / 8)
                    : std::clamp<Clock::duration>(idle / 8, long_nap / 10, long_nap);
    return std::clamp<Clock::duration>(std::min(batcher_.next_due(), next_tick_) - now, 1us, nap);
}

Clock::time_point Engine::handover(Clock::time_point now) const {
    return std::min(now + short_nap, batcher_.next_due());
}

void Engine::keep_thread_close() {
    if (!thread_) return;
    Clock::time_point time = batcher_.next_due();
    if (initiator_.needs_polling() || mail_.busy() || mail_.owes_receipts())
        time = handover(Clock::now());
    thread_->set_alarm_no_later_than(time);
}

void Engine::hold_thread_off(Clock::time_point now) {
    attended_at_.store(now, std::memory_order_relaxed);
    if (thread_ && thread_->alarm() < handover(now) - (short_nap / 2))
        thread_->set_alarm(handover(now));
}

void Engine::on_message(Rail& rail, ByteView bytes, os::Fd file) {
    try {
        const Message message = Message::decode(bytes);
        target_.serve(rail, message);
        initiator_.receive(message, file);
    } catch (const Error&) {  // NOLINT(*-empty-catch): anyone can send us nonsense
    }
}

void Engine::on_transfer(std::uint64_t serial, std::string_view error) {
    initiator_.on_transfer(serial, error);
}

void Engine::on_lost(Rail& rail, Destination destination, std::string_view why) {
    const Link link{&rail, destination};
    mail_.forget(link);
    target_.lose(link);
    initiator_.lose(link, why);
}

}  // namespace farside::rma
