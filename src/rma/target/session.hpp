#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/clock.hpp"
#include "os/spin_lock.hpp"
#include "rma/target/receive_window.hpp"
#include "transport/shm/cross_memory.hpp"

namespace farside::rma {

// One initiator's sequence of requests, over any number of lanes. Workers share it only if those
// arrive at more than one.
struct Session {
    Session(std::uint64_t its_id, std::uint64_t its_nonce, Clock::duration its_timeout,
            Clock::time_point now)
        : id(its_id), nonce(its_nonce), stale_after(its_timeout * 3 / 4), last_heard(now) {}

    // After a long silence the initiator may have given up, and told its caller that the requests
    // which are only now arriving have failed. So those count only if it sends them again.
    void hear(Clock::time_point now) {
        if (now - last_heard > stale_after) ++epoch;
        last_heard = now;
        if (silent.load(std::memory_order_relaxed)) silent = false;
    }

    const std::uint64_t id;
    const std::uint64_t nonce;
    const Clock::duration stale_after;

    std::atomic<bool> silent = false;  // it has left a recall unanswered, and said nothing since
    std::atomic<bool> ended = false;   // by a Goodbye, or with its process

    os::SpinLock lock;  // for these
    Clock::time_point last_heard;
    std::uint16_t epoch = 0;
    bool closed = false;  // to requests
    std::size_t running = 0;
    ReceiveWindow window;

    // These belong to Leases and to Sessions.
    std::vector<std::shared_ptr<shm::Gate>> gates;  // the last is for new leases
    std::size_t lanes = 0;
};

// An engine's sessions. Any thread may use it.
class Sessions {
  public:
    // Null if there is none.
    std::shared_ptr<Session> find(std::uint64_t id) const;
    // For a new lane. `fresh` serves unless its id is known.
    std::shared_ptr<Session> join(const std::shared_ptr<Session>& fresh);
    // For a lane that has gone. Returns whether it was the last. A session that has not ended is
    // then remembered for a while, since its initiator may only be stopped.
    bool leave(Session& session);
    void end(Session& session);

    // For each session to keep to. This bounds what can be on its way here when all send at once.
    std::uint8_t window() const { return window_.load(std::memory_order_relaxed); }

  private:
    void share_out_windows();

    mutable std::mutex mutex_;
    std::unordered_map<std::uint64_t, std::shared_ptr<Session>> by_id_;
    std::list<std::uint64_t> dormant_;  // those without lanes, the oldest first
    std::atomic<std::uint8_t> window_ = widest_window;
};

}  // namespace farside::rma
