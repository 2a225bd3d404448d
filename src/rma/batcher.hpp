#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "rma/initiator.hpp"

namespace farside::rma {

// Decides when the streams' batches leave, under the engine's lock.
//
// An operation that does not follow hard on another leaves at once. Others wait for company until
// their batch is full or due, until anything else happens on their stream, or until the thread that
// made them waits.
class Batcher {
  public:
    // With the progress thread's delays, this keeps every wait within a millisecond.
    static constexpr Clock::duration longest_wait = 600us;

    explicit Batcher(Initiator& initiator) : initiator_(initiator) {}

    void on_opened(Stream& stream, OpenBatches::Opened opened, Clock::time_point now);
    // Adds its batches to its sequence, without starting them.
    void close(Stream& stream);
    // `last` is a batch that was never open.
    void send(Stream& stream, const std::shared_ptr<Operation>& last = nullptr);
    // Sends those that are due by then, and this thread's too if `mine`. Returns whether any were.
    bool send_due(Clock::time_point time, bool mine);

    // These need no lock. It is max() if no batch is open.
    Clock::time_point next_due() const { return next_due_.load(); }
    bool any_open() const { return next_due() != Clock::time_point::max(); }

  private:
    struct Waiting {
        std::shared_ptr<Stream> stream;
        std::thread::id thread;
        Clock::time_point due;
    };

    void find_next_due();

    Initiator& initiator_;
    std::vector<Waiting> waiting_;
    std::atomic<Clock::time_point> next_due_ = Clock::time_point::max();
};

}  // namespace farside::rma
