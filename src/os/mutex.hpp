#pragma once

#include <atomic>

namespace farside::os {

// Sleeps as std::mutex does, but is inline when nobody else wants it.
class Mutex {
  public:
    bool try_lock() {
        int expected = unlocked;
        return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire,
                                              std::memory_order_relaxed);
    }
    void lock() {
        if (!try_lock()) sleep_until_ours();
    }
    void unlock() {
        if (state_.exchange(unlocked, std::memory_order_release) == wanted) wake_one();
    }

  private:
    static constexpr int unlocked = 0;
    static constexpr int locked = 1;
    static constexpr int wanted = 2;

    [[gnu::noinline]] void sleep_until_ours() {
        while (state_.exchange(wanted, std::memory_order_acquire) != unlocked) state_.wait(wanted);
    }
    [[gnu::noinline]] void wake_one() { state_.notify_one(); }

    std::atomic<int> state_ = unlocked;
};

}  // namespace farside::os
