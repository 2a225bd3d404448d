#include "rma/stream.hpp"

#include <utility>

namespace farside::rma {

void Stream::add(const std::shared_ptr<Operation>& operation) {
    if (!operation->done) operation->stream = shared_from_this();
    operation->overtakes = overtakes;
    operation->fenced = fence_due_.exchange(false);
    // A batch does not wait for earlier batches, and nothing waits for one that another thread has
    // just opened. So the fence stays due for what follows.
    if (operation->fenced && fencing_ == Fencing::each_peer &&
        (operation->is_batch || batches_.any())) {
        fence();
    }
    // Asking later costs another message, and not asking saves one.
    constexpr std::uint64_t flush_expected_within = 4;
    if (operation->is_batch) operation->prompt = added_since_flush_++ < flush_expected_within;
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
        const bool stays_in_order = fencing_ == Fencing::each_peer && next->is_batch;
        if (next->fenced && (stays_in_order ? unordered_ : started_) != 0) return nullptr;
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
        if (!next->is_batch) ++unordered_;
        return next;
    }
}

Operation* Stream::next_to_hurry() {
    hurried_ = std::max(hurried_, finished_.load());
    return hurried_ == submitted() ? nullptr : unfinished_[hurried_++ - finished_].get();
}

void Stream::on_done(const Operation& operation) {
    if (!operation.is_batch) --unordered_;
    if (!operation.status.ok()) note_failure(operation.status);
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
