#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "job/bootstrap/bootstrap.hpp"
#include "job/front_end.hpp"
#include "job/health/membership.hpp"
#include "job/health/watchdog_messages.hpp"

namespace farside::job {

// A thread that looks after the job whatever the program does, and whatever its launcher does not.
//
// It watches one other PE: the next on its host, by a heartbeat on the control block. A host's
// leader also watches the next host's, over the network. An abort status goes to the hosts that are
// 1, 2, 4... places away, which pass it on.
class Watchdog {
  public:
    struct Duties {
        Clock::duration timeout;
        std::vector<int> neighbours;  // whose heartbeats count, with this PE
        std::optional<int> far_pe;
        bool finds_deadlocks;
        bool finds_vain_waits;  // those that no host can see by itself
    };
    // `network` may be null.
    Watchdog(const Bootstrap& bootstrap, const Membership& membership, FrontEnd front_end,
             Network* network, Duties duties);
    Watchdog(const Watchdog&) = delete;
    Watchdog& operator=(const Watchdog&) = delete;
    ~Watchdog() { retire(); }

    // Once nobody needs this PE any more.
    void retire();
    // For whoever has given the control block's abort status. The other hosts print the text,
    // unless it is empty.
    void spread(AbortStatus abort_status, const std::string& text) const;

  private:
    void run();
    // Returns false once it has been told to retire.
    bool rest(Clock::duration time);
    void go_round();
    void watch_neighbour();
    void pass_on_warnings() const;
    void read_messages() const;
    void answer_inquiry();
    void look_for_deadlock();
    std::vector<Activity> look_here() const;
    std::vector<Activity> survey();
    void condemn(const std::string& cause, bool every_host_says_so) const;
    const HostControlBlock& control_block() const { return bootstrap_.control_block(); }

    const Bootstrap& bootstrap_;
    const Membership& membership_;
    FrontEnd front_end_;
    Network* network_;
    std::optional<WatchdogMessages> messages_;
    Duties duties_;
    Clock::duration period_;
    std::pair<int, std::uint64_t> last_heartbeat_;
    int rounds_without_heartbeat_ = 0;
    std::uint64_t questions_ = 0;
    std::uint64_t last_stall_ = 0;
    bool has_left_ = false;
    Clock::time_point next_deadlock_search_;
    std::mutex mutex_;
    std::condition_variable wake_;
    bool retiring_ = false;
    std::thread thread_;
};

}  // namespace farside::job
