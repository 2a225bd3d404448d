#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "os/spin_lock.hpp"
#include "rma/initiator/part.hpp"
#include "rma/initiator/request.hpp"

namespace farside::rma {

// The batches that a stream is filling, one for each destination. Filling takes only a lock of
// their own, so that streams do not contend. Opening and closing also need the worker's.
class alignas(64) OpenBatches {
  public:
    // Returns fill(batch), or false if none is open. `joined` may be null.
    template <typename Fill>
    [[gnu::always_inline]] bool try_fill(const void* destination, Fill fill, Ticket* joined) {
        const std::scoped_lock lock(lock_);
        if (destination != latest_destination_ && !select(destination)) return false;
        if (!fill(*latest_batch_)) return false;
        if (joined != nullptr) *joined = latest_->ticket();
        return true;
    }

    // Stays true until close_all() has passed on the last, so that a flush never overlooks one.
    bool any() const { return any_.load(std::memory_order_acquire); }
    std::size_t count() const { return open_.size(); }

    // Returns the destination's last one, which is full, or null.
    Request* open(const void* destination, Request& batch);
    // Calls take(request) for each.
    template <typename Take>
    void close_all(Take take) {
        {
            const std::scoped_lock lock(lock_);
            latest_destination_ = nullptr;
            for (Request** slot : open_) take(*std::exchange(*slot, nullptr));
            open_.clear();
            if (slots_.size() > most_slots) slots_.clear();
        }
        any_.store(false, std::memory_order_release);
    }

  private:
    static constexpr std::size_t most_slots = 16'384;

    bool select(const void* destination);

    os::SpinLock lock_;
    std::atomic<bool> any_ = false;
    const void* latest_destination_ = nullptr;
    Batch* latest_batch_ = nullptr;
    const Request* latest_ = nullptr;
    // By destination. One stays when its batch is closed, so that steady traffic allocates nothing.
    std::unordered_map<const void*, Request*> slots_;
    std::vector<Request**> open_;
};

}  // namespace farside::rma
