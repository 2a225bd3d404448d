#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "os/spin_lock.hpp"
#include "rma/operation.hpp"

namespace farside::rma {

// The batches that a stream is filling, one for each destination, and those that are full but have
// yet to join its sequence. They have a lock of their own, so that streams do not contend.
class alignas(64) OpenBatches {
  public:
    using List = recycled::Vector<std::shared_ptr<Operation>>;

    // Returns fill(batch), or false if none is open. `joined` may be null.
    template <typename Fill>
    [[gnu::always_inline]] bool try_fill(const void* destination, Fill fill,
                                         std::shared_ptr<Operation>* joined) {
        const std::scoped_lock lock(lock_);
        if (destination != latest_destination_ && !select(destination)) return false;
        if (!fill(*latest_batch_)) return false;
        if (joined != nullptr) *joined = open_.at(destination);
        return true;
    }

    struct Opened {
        bool first;        // there was none before
        bool only;         // no other is open
        std::size_t full;  // how many wait for take_full()
    };
    // The destination's last one counts as full.
    Opened open(const void* destination, std::shared_ptr<Operation> batch);

    // In the order in which each destination's were filled.
    List take_full();
    List take_all();

    // Stays true after take_all(), until settle(), so that a flush never overlooks a batch.
    bool any() const { return any_.load(); }
    void settle();

  private:
    bool select(const void* destination);
    void seal_all();

    os::SpinLock lock_;
    const void* latest_destination_ = nullptr;
    Batch* latest_batch_ = nullptr;
    recycled::HashMap<const void*, std::shared_ptr<Operation>> open_;
    List full_;
    std::atomic<bool> any_ = false;
};

}  // namespace farside::rma
