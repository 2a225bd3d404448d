#pragma once

#include <functional>
#include <memory>

#include "rma/initiator/stream_state.hpp"
#include "rma/remote_region.hpp"

namespace farside::rma {

class Engine;
class Worker;

// A sequence of operations with its own fence and flush, on one worker. Any thread may use it. Its
// operations go on when it is destroyed. A failure goes to the stream.
class Stream {
  public:
    // A call that would exceed this waits until half of it has ended. Each operation or batch
    // counts as one, and one more for each 4 KiB that is copied.
    static constexpr std::size_t most_weight = 16'384;

    // See Engine::new_stream.
    Stream(std::shared_ptr<Engine> engine, Worker& worker, Fencing fencing);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    Ticket submit(Work&& work);
    // The same for transfers with one peer, as one operation. Only the first may have a notice,
    // which follows them all.
    Ticket submit_all(std::vector<Work>&& works);
    // Throws what would fail it at once.
    void check(const Work& work) const;
    // An operation that only fails.
    Ticket refuse(const Status& cause) { return enqueue({}, cause, false); }
    // These submit one operation. What it fetches goes to `result`.
    Ticket put(RemoteRegion& region, std::size_t offset, const void* from, std::size_t bytes);
    Ticket get(RemoteRegion& region, std::size_t offset, void* result, std::size_t bytes);
    Ticket update(RemoteRegion& region, std::size_t offset, const Atomic& atomic, void* result);

    // The short way for a small operation that the key allows, and that suits a batch. Its data is
    // copied. If there is no open batch with room, try_batch() returns false for start_batch().
    [[gnu::always_inline]] bool try_batch(const RemoteRegion& region, const Record& record,
                                          void* result, Ticket* joined = nullptr) {
        const auto add = [&](Batch& batch) __attribute__((always_inline)) {
            return batch.try_add(region.key().region, record, result);
        };
        return state_.batches.try_fill(destination_of(region), add, joined);
    }
    // One that is `urgent` leaves at once, after the stream's others.
    Ticket start_batch(RemoteRegion& region, const Record& record, void* result, bool urgent);
    // Does one or the other.
    Ticket batch(RemoteRegion& region, const Record& record, void* result, bool urgent);
    // An active message for a box of the door's owner, in as many pieces as it needs. Returns the
    // ticket of the last.
    Ticket post_message(RemoteRegion& door, std::uint64_t box, ByteView text, bool urgent);
    // Connects, and has the region's owner vouch for the key.
    Ticket lease(RemoteRegion& region);

    // For the ticket with that id. Only watch() takes 0, and it needs keep_outcomes().
    void cancel(std::uint64_t ticket);
    void watch(std::uint64_t ticket, std::uint64_t tag);
    bool has_ended(std::uint64_t ticket) const;

    void fence();
    // Sends what waits in batches.
    void push();
    // Comes before a wait for all its operations. Returns a mark for has_finished().
    std::uint64_t begin_flush();
    // The same for one of them.
    void begin_flush(Ticket ticket) {
        if (!ticket.is_flushing()) begin_flush();
    }
    // A session prefers full batches to prompt ones. Returns whether one was open.
    bool set_session(bool open) { return state_.in_session.exchange(open); }
    // Its operations are not the program's, so they do not make the engine busy().
    void move_to_background() { state_.in_background = true; }

    // A mark, if nothing waits in batches.
    std::uint64_t submitted() const { return state_.sequence.submitted(); }
    bool has_finished(std::uint64_t mark) const { return state_.sequence.has_finished(mark); }
    std::uint64_t backlog() const { return state_.sequence.backlog(); }
    // Whether the next call would go ahead without waiting.
    bool has_room() const { return state_.sequence.weight() < most_weight; }
    bool idle() const { return state_.idle(); }
    bool has_failed() const { return state_.sequence.has_failed(); }
    // The first since it was last taken. Once it is, operations behind a fence run again.
    Status failure() const;
    Status take_failure();

    // From now on outcome_of() answers, until forget_outcomes_if() finds under the lock that nobody
    // can ask any more.
    void keep_outcomes();
    bool has_outcomes() const { return state_.sequence.has_outcomes(); }
    void forget_outcomes_if(const std::function<bool()>& unwanted);
    // For an operation that is done.
    Status outcome_of(std::uint64_t ticket) const {
        return has_outcomes() ? look_up_outcome(ticket) : Status();
    }

    // As an Engine's, but they leave other workers alone.
    bool poll(bool attentive, Clock::time_point now);
    bool wait(const std::function<bool()>& done, Clock::time_point deadline);
    // For the ticket with that id, which is not 0.
    bool wait(std::uint64_t ticket, Clock::time_point deadline);

  private:
    // What shares this may share a batch.
    const void* destination_of(const RemoteRegion& region) const {
        return by_region_ ? static_cast<const void*>(&region) : &region.peer();
    }
    Status look_up_outcome(std::uint64_t ticket) const;
    inline Ticket submit_one(RemoteRegion& region, const Record& record, void* result);
    Ticket submit_as_work(RemoteRegion& region, const Record& record, void* result);
    bool do_directly(Work& work) const;
    Ticket try_to_batch(const Work& work);
    template <typename Fill>
    inline Ticket open_batch(RemoteRegion& region, bool urgent, Fill fill);
    Ticket enqueue(Work&& work, const Status& refusal, bool only_leases);
    template <typename Make>
    Ticket enqueue(Make make_request);
    void wait_for_room();
    void make_room() {
        if (!has_room()) wait_for_room();
    }
    template <typename Done>
    bool wait_for(Done done, Clock::time_point deadline);

    const std::shared_ptr<Engine> engine_;
    Worker& worker_;
    StreamState& state_;
    const Address& own_address_;
    const bool by_region_;
};

}  // namespace farside::rma
