#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "rma/operation.hpp"

namespace farside::rma {

// A sequence of operations with its own fence and flush. It relies on no order from the rails: what
// follows a fence is held here until all before it is done.
class Stream : public std::enable_shared_from_this<Stream> {
  public:
    // These need no lock.

    // Adds a record to the region's open batch, if there is one with room. `joined` may be null.
    bool try_batch(const RemoteRegion& region, const Record& record, void* result,
                   std::shared_ptr<Operation>* joined) {
        const std::scoped_lock lock(batches_mutex_);
        if (latest_batch_ == nullptr || (*latest_batch_)->region.get() != &region) {
            const auto open = open_batches_.find(&region);
            if (open == open_batches_.end()) return false;
            latest_batch_ = &open->second;
        }
        std::optional<Batch>& batch = (*latest_batch_)->batch;
        if (!batch || !batch->try_add(record, result)) return false;
        if (joined != nullptr) *joined = *latest_batch_;
        return true;
    }
    bool has_open_batches() const { return has_open_batches_.load(); }

    // Open batches must have been closed before these two.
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
    // Takes the place of its region's open batch, which is added.
    void open_batch(const std::shared_ptr<Operation>& batch);
    void close_batches();
    // The next operation that may start, or null. It may have been cancelled.
    std::shared_ptr<Operation> next_ready();
    void note_failure(const Status& status);
    // The first since it was last taken. Once it is, operations behind a fence run again.
    const Status& failure() const { return failure_; }
    Status take_failure();

    bool listed = false;  // the batcher's record

  private:
    std::mutex batches_mutex_;
    std::unordered_map<const RemoteRegion*, std::shared_ptr<Operation>> open_batches_;
    const std::shared_ptr<Operation>* latest_batch_ = nullptr;  // one of those
    std::atomic<bool> has_open_batches_ = false;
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
