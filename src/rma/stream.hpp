#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/clock.hpp"
#include "rma/open_batches.hpp"
#include "rma/remote_region.hpp"

namespace farside::rma {

// A sequence of operations with its own fence and flush. It relies on no order from the rails.
class Stream : public std::enable_shared_from_this<Stream> {
  public:
    enum class Fencing : std::uint8_t {
        // What follows a fence is held here until all before it is done, and cancelled if any
        // failed. A batch is for one region, so that a revoked one fails no other's operations.
        strict,
        // For callers to whom any failure is the end. A fence orders only what goes to the same
        // peer, which applies batches in order, so those need not wait for each other.
        each_peer,
    };
    explicit Stream(Fencing fencing = Fencing::strict) : fencing_(fencing) {}

    // These need no lock.

    Fencing fencing() const { return fencing_; }
    // What shares this may share a batch.
    const void* destination_of(const RemoteRegion& region) const {
        return fencing_ == Fencing::strict ? static_cast<const void*>(&region) : &region.peer();
    }
    OpenBatches& batches() { return batches_; }

    // If it is strict, its batches must have been closed.
    void fence() { fence_due_.store(true, std::memory_order_release); }
    bool just_fenced() const { return fence_due_.load(std::memory_order_relaxed); }
    // A mark for has_finished(), once its batches have been closed.
    std::uint64_t submitted() const { return submitted_.load(); }
    bool has_finished(std::uint64_t mark) const { return finished_.load() >= mark; }
    std::uint64_t backlog() const {
        const std::uint64_t finished = finished_.load();
        return submitted() - finished;
    }
    bool idle() const { return !batches_.any() && backlog() == 0; }
    bool has_failed() const { return failed_.load(); }
    // Its owner has waited for it, and so is likely to again soon.
    void note_flush() { added_since_flush_.store(0, std::memory_order_relaxed); }

    // The program prefers full batches to prompt ones.
    std::atomic<bool> in_session = false;
    // Its operations are short, and go before other streams' that have yet to be sent.
    bool overtakes = false;

    // The rest need the engine's lock.

    // One that was refused is added as done, so that its failure counts in its turn.
    void add(const std::shared_ptr<Operation>& operation);
    // The next operation that may start, or null. It may have been cancelled.
    std::shared_ptr<Operation> next_ready();
    // Whether a fence holds some operation back.
    bool held() const { return started_ != unfinished_.size(); }
    // The next unfinished operation that this has not returned before, or null.
    Operation* next_to_hurry();
    void on_done(const Operation& operation);
    // The first since it was last taken. Once it is, operations behind a fence run again.
    const Status& failure() const { return failure_; }
    Status take_failure();

    // The batcher's records.
    Clock::time_point batches_closed_at;
    bool last_was_lone = false;

  private:
    void note_failure(const Status& status);

    OpenBatches batches_;
    const Fencing fencing_;
    recycled::Deque<std::shared_ptr<Operation>> unfinished_;  // from the oldest that is not done
    std::size_t started_ = 0;                                 // of those
    std::size_t unordered_ = 0;                               // started, not done, and not batches
    std::uint64_t hurried_ = 0;
    std::atomic<std::uint64_t> submitted_ = 0;
    std::atomic<std::uint64_t> finished_ = 0;
    std::atomic<std::uint64_t> added_since_flush_ = 0;
    std::atomic<bool> fence_due_ = false;
    std::atomic<bool> failed_ = false;
    bool cancelling_ = false;
    Status failure_;
};

}  // namespace farside::rma
