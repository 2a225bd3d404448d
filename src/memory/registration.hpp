#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/key.hpp"
#include "os/memory/unmap_watch.hpp"
#include "os/spin_lock.hpp"
#include "transport/rails.hpp"

namespace farside {

// One range, on some NICs and on every rail that pins nothing. Any thread may use it.
class Registration {
  public:
    // Registers on all of those that can take it, or throws. `writable` is as for a Domain.
    Registration(RailList rails, const RailSet& nics, os::Bytes range, const RegionOptions& options,
                 bool writable);

    // The same for more of them. This may block.
    void extend_to(const RailSet& nics);

    os::Bytes range() const { return range_; }
    Rights rights() const { return options_.rights; }
    bool writable() const { return writable_; }

    // Null if that rail does not know the range. The key stays valid while the result is held.
    std::shared_ptr<RailMemory> on(std::size_t rail) const {
        const std::scoped_lock lock(on_rails_[rail].lock);
        return on_rails_[rail].memory;
    }
    RailSet rails() const;

    // Keys of the caller's own, which are never retired. This may block.
    std::unique_ptr<RailMemory> register_again(std::size_t rail) const {
        return rails_[rail]->register_memory(range_, options_, writable_);
    }
    // Returns what on() used to. If it is to `renew`, the rail gets a new key where that can be
    // done, and otherwise `failure` says why. This may block.
    std::shared_ptr<RailMemory> retire_key(std::size_t rail, bool renew, Status& failure);
    // Whether the provider has answered a new registration with the old key, from a cache.
    bool key_is_permanent(std::size_t rail) const { return on_rails_[rail].permanent.load(); }
    // Whether keys that were packed earlier may be out of date.
    bool has_retired_keys() const { return has_retired_keys_.load(); }

    // Whether the pages that were registered are surely still those at its addresses.
    bool is_current() const { return vouched_for || (watch && watch->intact()); }

    // Its pages cannot be watched, so it serves only its one region, and buffers in that.
    std::atomic<bool> is_private = false;
    std::atomic<bool> vouched_for = false;  // its owner keeps the pages, so they need no watch
    std::unique_ptr<os::UnmapWatch> watch;

  private:
    struct OnRail {
        mutable os::SpinLock lock;
        std::shared_ptr<RailMemory> memory;
        std::atomic<bool> permanent = false;
    };

    RailList rails_;
    os::Bytes range_;
    RegionOptions options_;
    os::Fd dma_buf_;  // the caller may close its own
    bool writable_;
    std::vector<OnRail> on_rails_;
    std::atomic<bool> has_retired_keys_ = false;
};

}  // namespace farside
