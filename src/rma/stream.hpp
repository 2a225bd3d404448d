#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>

#include "rma/operation.hpp"

namespace farside::rma {

// A sequence of operations with its own fence and flush. It relies on no order from the rails: what
// follows a fence is held here until all before it is done.
class Stream : public std::enable_shared_from_this<Stream> {
  public:
    // These need no lock.

    void fence() { fence_due_.store(true, std::memory_order_release); }
    // A mark for has_finished().
    std::uint64_t submitted() const { return submitted_.load(); }
    bool has_finished(std::uint64_t mark) const { return finished_.load() >= mark; }
    std::uint64_t backlog() const {
        const std::uint64_t finished = finished_.load();
        return submitted() - finished;
    }
    bool has_failed() const { return failed_.load(); }

    // The rest need the engine's lock.

    // One that was refused is added as done, so that its failure counts in its turn.
    void add(const std::shared_ptr<Operation>& operation);
    // The next operation that may start, or null. It may have been cancelled.
    std::shared_ptr<Operation> next_ready();
    void note_failure(const Status& status);
    // The first since it was last taken. Once it is, operations behind a fence run again.
    const Status& failure() const { return failure_; }
    Status take_failure();

  private:
    std::deque<std::shared_ptr<Operation>> unfinished_;  // from the oldest that is not done
    std::size_t started_ = 0;                            // of those
    std::atomic<std::uint64_t> submitted_ = 0;
    std::atomic<std::uint64_t> finished_ = 0;
    std::atomic<bool> fence_due_ = false;
    std::atomic<bool> failed_ = false;
    bool cancelling_ = false;
    Status failure_;
};

}  // namespace farside::rma
