#pragma once

#include "rma/initiator/short_path.hpp"

namespace farside::rma {

// Decides when the streams' batches leave, under the worker's lock.
//
// An operation that does not follow hard on another leaves at once. Others wait for company until
// their batch is full or due, until anything else happens on their stream, or until the thread that
// made them waits.
class Batcher {
  public:
    // With the progress thread's delays, this keeps every wait within a millisecond.
    static constexpr Clock::duration longest_wait = 600us;

    Batcher(WorkerContext& worker, Initiator& initiator) : worker_(worker), initiator_(initiator) {}

    // For a batch with its first operation. One that is `urgent` leaves at once, after the stream's
    // others. Returns whether the stream is sending batch after batch.
    bool admit(StreamState& stream, const void* destination, Request& batch, bool urgent) {
        if (!urgent && (!stream.idle() || stream.in_session.load(std::memory_order_relaxed)))
            return open(stream, destination, batch);
        close(stream);
        add(stream, batch);
        stream.last_was_lone = true;
        send(stream);
        return false;
    }
    // The same, if it can leave at once, and the stream is idle. Returns whether it could.
    [[gnu::always_inline]] bool try_send_alone(StreamState& stream, Request& batch) {
        Connection& connection = batch.binding->connection;
        Lane* const lane = connection.clear_lane(*batch.binding);
        if (lane == nullptr || !stream.sequence.is_clear() || stream.batches.any()) return false;
        prepare(batch);
        stream.sequence.add_started(batch);
        connection.send_at_once(batch, *lane);
        stream.last_was_lone = true;
        stream.batches_closed_at = worker_.read_clock();
        return true;
    }
    // Adds its batches to its sequence, without starting them.
    void close(StreamState& stream) {
        if (stream.batches.any()) close_open(stream);
    }
    void send(StreamState& stream) {
        close(stream);
        initiator_.start_ready(stream);
        initiator_.advance();
        stream.batches_closed_at = worker_.read_clock();
    }
    // Sends those that are due by then, and this thread's too if `mine`. Returns whether any were.
    bool send_due(Clock::time_point time, bool mine);

    // These need no lock. It is max() if no batch is open.
    Clock::time_point next_due() const { return next_due_.load(std::memory_order_relaxed); }
    bool any_open() const { return next_due() != Clock::time_point::max(); }

  private:
    [[gnu::always_inline]] static void prepare(Request& batch) {
        const Batch& records = batch.batch->batch;
        batch.prompt = records.fetched() != 0;  // a reply is never late
        batch.weight = 1 + (records.records().size() / Initiator::bytes_per_weight);
    }
    static void add(StreamState& stream, Request& batch, bool others_open = false) {
        prepare(batch);
        stream.sequence.add(batch, others_open);
    }
    bool open(StreamState& stream, const void* destination, Request& batch);
    void close_open(StreamState& stream);
    void find_next_due();

    WorkerContext& worker_;
    Initiator& initiator_;
    List<StreamState, &StreamState::filling> filling_;
    std::atomic<Clock::time_point> next_due_ = Clock::time_point::max();
};

}  // namespace farside::rma
