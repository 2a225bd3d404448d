#pragma once

#include <mutex>

#include "os/mutex.hpp"
#include "rma/initiator/batcher.hpp"
#include "rma/progress_thread.hpp"
#include "rma/target/target.hpp"

namespace farside::rma {

// For a poll whose caller has not read the clock. The worker then does, if it has nothing better to
// do.
inline constexpr Clock::time_point unknown_time = Clock::time_point::min();

// Serves a few NICs, with a lock and a thread of its own. Whoever waits drives it, and its thread
// does when nobody is waiting. Nothing blocks under its lock.
class alignas(128) Worker final : private EndpointEvents {
  public:
    Worker(EngineContext& engine, std::size_t index, const RailSet& rails);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker() = default;

    void start_thread();

    // A caller's hold on the worker. When it ends, so does the caller's duty to make progress.
    class Turn {
      public:
        explicit Turn(Worker& worker) : worker_(worker) { worker_.mutex_.lock(); }
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        [[gnu::always_inline]] ~Turn() { worker_.leave(CopyWorker::Length::brief); }

        WorkerContext& context() const { return worker_.context_; }
        Initiator& initiator() const { return worker_.initiator_; }
        Batcher& batcher() const { return worker_.batcher_; }
        const Target& target() const { return worker_.target_; }
        // As the batcher's.
        void admit(StreamState& stream, const void* destination, Request& batch, bool urgent) const;

      private:
        Worker& worker_;
    };

    // These need no turn.
    const RailSet& rails() const { return context_.rails; }
    bool has_devices() const { return context_.devices.any(); }
    Ticket ticket_of(std::uint64_t id) const { return initiator_.ticket_of(id); }

    // Makes progress, and returns whether anything happened. The thread stands aside for callers
    // that are `attentive`, and so will call again at once. They may also run a copy that is no
    // longer than `longest`.
    bool poll(bool attentive, Clock::time_point now, CopyWorker::Length longest) noexcept;

    // What its threads do. A round returns how long to sleep at most, and adds the descriptors that
    // should end that.
    Clock::duration background_round(std::vector<pollfd>& wakers);
    bool run_copy() { return context_.copies.run_one(CopyWorker::Length::unbounded); }
    bool has_copies() const { return context_.copies.queued() != 0; }

    // Closing takes these steps, with polls in between for as long as it is sending.
    void stop_thread();
    void end_traffic(bool tell_peers);
    // Only after every worker has ended its traffic, since two may share a session.
    void send_last_answers(bool tell_peers);
    void finish_closing();
    bool is_sending();

  private:
    // The caller may leave work behind. Returns whether that has copies.
    [[gnu::always_inline]] bool leave(CopyWorker::Length longest) {
        if (thread_) keep_thread_close();
        mutex_.unlock();
        return has_copies() && see_to_copies(longest);
    }
    void keep_thread_close();
    bool see_to_copies(CopyWorker::Length longest);
    inline bool progress(bool waiting);
    inline bool serve_endpoints();
    bool send_due_batches(bool waiting);
    bool tend_links();
    void tick();
    bool has_unannounced_work() const;
    // When the thread should take over, if the caller never comes back.
    Clock::time_point handover() const;
    // For a caller that has made progress, and will again soon.
    inline void hold_thread_off();

    std::optional<Places> place(ByteView head, std::size_t payload_bytes,
                                std::size_t arrived) override;
    void on_placed(ByteView head) override;
    void on_message(ByteView message, int file) override;
    inline void serve_batch(const Head& head, ByteView records);
    inline void take_reply(const Head& head, ByteView payload, int file);
    void on_other_message(const Head& head, ByteView payload, int file);
    void on_immediate(std::uint32_t data) override;
    void on_done(void* context, std::string_view error) override;
    void on_lost(Destination destination, std::string_view why) override;

    os::Mutex mutex_;
    WorkerContext context_;
    Target target_;
    Initiator initiator_;
    Batcher batcher_;
    std::size_t polled_rail_ = 0;
    std::vector<os::Bytes> places_;  // of the payload that is arriving
    std::atomic<Clock::time_point> attended_at_ = Clock::time_point();
    Clock::time_point last_event_;
    Clock::time_point next_tick_;
    Clock::time_point next_call_on_handler_;  // only for its thread
    bool closed_ = false;
    std::optional<ProgressThread> thread_;
};

// Calls poll(attentive, now) until done() or the deadline, and returns done().
template <typename Poll, typename Done>
bool wait_until(Runtime& runtime, Poll poll, const Done& done, Clock::time_point deadline) {
    std::optional<Clock::time_point> last_event;
    while (!done()) {
        const Clock::time_point now = runtime.now();
        const Clock::duration quiet = now - last_event.value_or(now);
        const bool attentive = quiet < 2ms;
        const bool moved = poll(attentive, now);
        if (now >= deadline) return done();
        if (moved || !last_event) last_event = now;
        if (!moved) runtime.pause(attentive ? 0ms : std::min<Clock::duration>(quiet / 32, 1ms));
    }
    return true;
}

}  // namespace farside::rma
