#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "os/fd.hpp"

namespace farside::rma {

// Runs rounds of progress in the background, so that peers need not wait for the program.
class ProgressThread {
  public:
    // A round returns how long to sleep at most, and adds the descriptors that should end that.
    using Round = std::function<Clock::duration(std::vector<pollfd>& wakers)>;

    explicit ProgressThread(Round round);
    ProgressThread(const ProgressThread&) = delete;
    ProgressThread& operator=(const ProgressThread&) = delete;
    ~ProgressThread() { stop(); }

    // Apart from construction, since a round may use this object.
    void start();

    // Its alarm also ends its sleep. Moving that costs much less than being woken does.
    void set_alarm(Clock::time_point time);
    void set_alarm_no_later_than(Clock::time_point time) {
        if (time < alarm()) bring_alarm_forward(time);
    }
    // max() once it has rung.
    Clock::time_point alarm() const { return alarm_.load(); }
    void stop();

  private:
    void bring_alarm_forward(Clock::time_point time);
    void arm(Clock::time_point time);
    void run();

    Round round_;
    std::mutex alarm_mutex_;
    os::Fd timer_;
    std::atomic<Clock::time_point> alarm_ = Clock::time_point::max();
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace farside::rma
