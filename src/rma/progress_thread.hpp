#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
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

    // Ends its sleep.
    void wake() const;
    void stop();

  private:
    void run();

    Round round_;
    os::Fd bell_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace farside::rma
