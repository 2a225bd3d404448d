#include "rma/open_batches.hpp"

#include <utility>

namespace farside::rma {
namespace {

// This bounds their memory, however many peers there are.
constexpr std::size_t most_open_batches = 1024;

}  // namespace

OpenBatches::Opened OpenBatches::open(const void* destination, std::shared_ptr<Operation> batch) {
    const std::scoped_lock lock(lock_);
    const bool first = open_.empty() && full_.empty();
    if (open_.size() == most_open_batches) seal_all();
    if (auto last = std::exchange(open_[destination], std::move(batch)))
        full_.push_back(std::move(last));
    select(destination);
    any_ = true;
    return {first, open_.size() == 1, full_.size()};
}

OpenBatches::List OpenBatches::take_full() {
    const std::scoped_lock lock(lock_);
    return std::exchange(full_, {});
}

OpenBatches::List OpenBatches::take_all() {
    const std::scoped_lock lock(lock_);
    seal_all();
    return std::exchange(full_, {});
}

void OpenBatches::settle() {
    const std::scoped_lock lock(lock_);
    any_ = !open_.empty() || !full_.empty();
}

bool OpenBatches::select(const void* destination) {
    const auto found = open_.find(destination);
    if (found == open_.end()) return false;
    latest_destination_ = destination;
    latest_batch_ = found->second->batch.get();
    return true;
}

void OpenBatches::seal_all() {
    for (auto& [destination, batch] : open_) full_.push_back(std::move(batch));
    open_.clear();
    latest_destination_ = nullptr;
}

}  // namespace farside::rma
