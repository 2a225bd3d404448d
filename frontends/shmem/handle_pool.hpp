#pragma once

#include <deque>
#include <mutex>

namespace farside::shmem {

// The objects behind handles. Their memory is never freed, so a stale handle points at a blank
// object and can be reported. Blanks rest a while before they are reused, for the same reason.
template <typename Object>
class HandlePool {
  public:
    static HandlePool& instance() {
        static auto* const pool = new HandlePool;
        return *pool;
    }

    Object& take() {
        constexpr std::size_t resting = 64;
        const std::scoped_lock lock(mutex_);
        if (blanks_.size() <= resting) return objects_.emplace_back();
        Object& blank = *blanks_.front();
        blanks_.pop_front();
        return blank;
    }

    void give_back(Object& object) {
        object = Object{};
        const std::scoped_lock lock(mutex_);
        blanks_.push_back(&object);
    }

  private:
    std::mutex mutex_;
    std::deque<Object> objects_;
    std::deque<Object*> blanks_;
};

}  // namespace farside::shmem
