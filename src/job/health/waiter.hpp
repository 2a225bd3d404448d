#pragma once

#include <functional>
#include <string>

#include "base/clock.hpp"
#include "job/front_end.hpp"
#include "job/health/membership.hpp"
#include "job/health/stall_detector.hpp"
#include "os/processor.hpp"

namespace farside::rma {
class Stream;
}

namespace farside::job {

class Network;

// A job's waits for other PEs go through here, so that none can outlast the PE that it waits for.
// A put is a plain store and wakes nobody. So a wait spins, then yields, then naps.
class Waiter {
  public:
    Waiter(const Membership& membership, FrontEnd front_end, bool crowded)
        : membership_(membership),
          front_end_(std::move(front_end)),
          stalls_(membership, front_end_.helper_threads),
          crowded_(crowded),
          spins_(crowded ? 0 : 256) {}

    // From now on, waiting drives the network.
    void attach(Network& network) {
        spans_hosts_ = membership_.control_block().leaders().size() > 1;
        network_ = &network;
        spins_ = 0;
    }

    // From now on, long waits show where they were called, and count towards a deadlock.
    void start_checking() { checking_ = true; }

    // Returns once done() has. `needs(pe)` says that it never will without that PE. Throws if such
    // a PE has left, if the job is stuck, or if the job is ending. A wait for one `stream` drives
    // only that one's worker.
    template <typename Done, typename Needs>
    void wait(Done done, Needs needs, rma::Stream* stream = nullptr) {
        if (!spin(done)) wait_patiently(std::ref(done), std::ref(needs), stream);
    }

    // For a write that any PE or thread could make.
    template <typename Done>
    void wait(Done done) {
        if (!spin(done)) wait_patiently(std::ref(done), nullptr, nullptr);
    }

    // For a test that found nothing: its caller is likely to be polling. Throws if the job is
    // ending.
    void let_others_run();

    bool is_gone(int pe) const { return membership_.is_gone(pe); }
    // For a failure that may only be the echo of another: throws if the job ends in a moment.
    void allow_for_abort_status();

  private:
    template <typename Done>
    bool spin(Done& done) const {
        for (int left = spins_; !done(); --left) {
            if (left == 0) return false;
            os::relax();
        }
        return true;
    }
    bool poll_for_one_period(const std::function<bool()>& done, Clock::time_point& quiet_since,
                             rma::Stream* stream) const;
    std::string find_missing(const std::function<bool(int)>& needs) const;
    void wait_patiently(const std::function<bool()>& done, const std::function<bool(int)>& needs,
                        rma::Stream* stream);

    const Membership& membership_;
    FrontEnd front_end_;
    StallDetector stalls_;
    std::atomic<const char*> polling_with_ = nullptr;  // as the PE's WaitStatus shows
    bool checking_ = false;
    bool spans_hosts_ = false;
    bool crowded_;
    int spins_;
    Network* network_ = nullptr;
};

}  // namespace farside::job
