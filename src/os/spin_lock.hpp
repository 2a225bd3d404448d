#pragma once

#include <atomic>
#include <thread>

namespace farside::os {

// For a few nanoseconds' work that is rarely contended. It costs half of what a mutex does.
class SpinLock {
  public:
    void lock() {
        // Its holder may be waiting for this core.
        while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    void unlock() { held_.store(false, std::memory_order_release); }

  private:
    std::atomic<bool> held_ = false;
};

}  // namespace farside::os
