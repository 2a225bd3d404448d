#include "rma/initiator/sequence.hpp"

namespace farside::rma {

// A batch does not wait for earlier batches, and nothing waits for one that another thread has just
// opened. So the fence then stays due for what follows.
void Sequence::apply_fence(Request& request, bool others_open) {
    request.fenced = true;
    if (fencing_ == Fencing::strict || !(request.is_batch || others_open)) fence_due_ = false;
}

bool Sequence::passes_fence(Request& request) {
    if (request.fenced) {
        const bool stays_in_order = fencing_ == Fencing::each_peer && request.is_batch;
        if (stays_in_order ? unordered_ != 0 : unfinished_.first() != &request) return false;
        // A flag must not announce data that never came.
        cancelling_ = cancelling_ || has_failed();
    }
    if (cancelling_)
        request.fail({Fault::cancelled, "an operation before a fence failed: " + failure_.message});
    return true;
}

void Sequence::note_failure(const Request& request) {
    const Status& status = request.status;
    if (keeps_outcomes_) {
        if (!latest_outcome_ || latest_outcome_->message != status.message)
            latest_outcome_ = std::make_shared<Status>(status);
        outcomes_[request.ticket().id()] = latest_outcome_;
        has_outcomes_ = true;
    }
    // A flush must not hide that some operation may yet take effect.
    const bool says_more =
        request.in_doubt && !failure_is_in_doubt_ && failure_.fault == status.fault;
    if (has_failed() && !says_more) return;
    failure_ = status;
    failure_is_in_doubt_ = request.in_doubt;
    failed_ = true;
}

Status Sequence::take_failure() {
    failed_ = cancelling_ = false;
    return std::exchange(failure_, {});
}

Status Sequence::outcome_of(std::uint64_t ticket) const {
    const auto found = outcomes_.find(ticket);
    return found == outcomes_.end() ? Status() : *found->second;
}

void Sequence::forget_outcomes() {
    outcomes_.clear();
    has_outcomes_ = false;
}

}  // namespace farside::rma
