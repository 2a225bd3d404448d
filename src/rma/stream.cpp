#include "rma/stream.hpp"

#include <utility>

namespace farside::rma {

void Stream::open_batch(const std::shared_ptr<Operation>& batch) {
    const std::scoped_lock lock(batches_mutex_);
    std::shared_ptr<Operation>& open = open_batches_[batch->region.get()];
    if (open) add(open);
    latest_batch_ = &(open = batch);
    has_open_batches_ = true;
}

void Stream::close_batches() {
    if (!has_open_batches()) return;
    const std::scoped_lock lock(batches_mutex_);
    for (const auto& [region, batch] : open_batches_) add(batch);
    open_batches_.clear();
    latest_batch_ = nullptr;
    // Last, so that a flush which sees this also counts them.
    has_open_batches_ = false;
}

void Stream::add(const std::shared_ptr<Operation>& operation) {
    if (!operation->done) operation->stream = shared_from_this();
    operation->fenced = fence_due_.exchange(false);
    unfinished_.push_back(operation);
    ++submitted_;
}

std::shared_ptr<Operation> Stream::next_ready() {
    for (;;) {
        for (; started_ != 0 && unfinished_.front()->done; --started_) {
            unfinished_.pop_front();
            ++finished_;
        }
        if (started_ == unfinished_.size()) return nullptr;
        std::shared_ptr<Operation> next = unfinished_[started_];
        if (next->fenced && started_ != 0) return nullptr;
        ++started_;
        // A flag must not announce data that never came.
        cancelling_ = cancelling_ || (next->fenced && has_failed());
        if (next->done) {
            note_failure(next->status);
            continue;
        }
        if (cancelling_) {
            next->fail(
                {Fault::cancelled, "an operation before a fence failed: " + failure_.message});
        }
        return next;
    }
}

void Stream::note_failure(const Status& status) {
    if (has_failed()) return;
    failure_ = status;
    failed_ = true;
}

Status Stream::take_failure() {
    failed_ = cancelling_ = false;
    return std::exchange(failure_, {});
}

}  // namespace farside::rma
