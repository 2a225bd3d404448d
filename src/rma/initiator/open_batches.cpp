#include "rma/initiator/open_batches.hpp"

namespace farside::rma {

Request* OpenBatches::open(const void* destination, Request& batch) {
    const std::scoped_lock lock(lock_);
    Request*& slot = slots_[destination];
    if (slot == nullptr) open_.push_back(&slot);
    Request* const full = std::exchange(slot, &batch);
    select(destination);
    any_.store(true, std::memory_order_release);
    return full;
}

bool OpenBatches::select(const void* destination) {
    if (open_.empty()) return false;
    const auto found = slots_.find(destination);
    if (found == slots_.end() || found->second == nullptr) return false;
    latest_destination_ = destination;
    latest_ = found->second;
    latest_batch_ = &latest_->batch->batch;
    return true;
}

}  // namespace farside::rma
