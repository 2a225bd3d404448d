#pragma once

#include <chrono>
#include <functional>

#include "job/roster.hpp"
#include "job/stall_detector.hpp"
#include "os/processor.hpp"

namespace farside::job {

// Every wait in the job goes through here, so that none can outlast the PE that it waits for.
// A put is a plain store and wakes nobody. So a wait spins, then yields, then naps.
class Waiter {
  public:
    Waiter(const Roster& roster, bool crowded)
        : roster_(roster), stalls_(roster), crowded_(crowded) {}

    // Returns once done() has. `needs(pe)` says that it never will without that PE. Throws if such
    // a PE has left, if the job is stuck, or if the job is ending.
    template <typename Done, typename Needs>
    void wait(Done done, Needs needs) {
        if (!spin(done)) wait_patiently(std::ref(done), std::ref(needs));
    }

    // For a write that any PE or thread could make.
    template <typename Done>
    void wait(Done done) {
        wait(done, [](int /*pe*/) { return false; });
    }

    // For a test that found nothing: its caller is likely to be polling. Throws if the job is
    // ending.
    void let_others_run() const;

  private:
    template <typename Done>
    bool spin(Done& done) const {
        for (int left = crowded_ ? 0 : 256; !done(); --left) {
            if (left == 0) return false;
            os::relax();
        }
        return true;
    }
    bool poll_for_one_period(const std::function<bool()>& done,
                             std::chrono::steady_clock::time_point began) const;
    void wait_patiently(const std::function<bool()>& done, const std::function<bool(int)>& needs);

    const Roster& roster_;
    StallDetector stalls_;
    bool crowded_;
};

}  // namespace farside::job
