#include "job/waiter.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "base/error.hpp"

namespace farside::job {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

}  // namespace

// A nap is a small part of the time already waited, so it adds little to any wait. A PE with a core
// of its own has less reason to sleep.
bool Waiter::poll_for_one_period(const std::function<bool()>& done, Clock::time_point began) const {
    constexpr Clock::duration longest_nap = 4ms;
    Clock::time_point now = Clock::now();
    for (const auto end = now + StallDetector::period; now < end; now = Clock::now()) {
        const Clock::duration waited = now - began;
        if (waited < (crowded_ ? 1ms : 20ms)) {
            std::this_thread::yield();
            if (spin(done)) return true;
        } else {
            std::this_thread::sleep_for(std::min(waited / (crowded_ ? 16 : 256), longest_nap));
            if (done()) return true;
        }
    }
    return false;
}

void Waiter::let_others_run() const {
    if (roster_.board().verdict()) throw Error("the job is ending");
    if (crowded_) std::this_thread::yield();
}

void Waiter::wait_patiently(const std::function<bool()>& done,
                            const std::function<bool(int)>& needs) {
    const Clock::time_point began = Clock::now();
    if (poll_for_one_period(done, began)) return;

    const StallDetector::Waiting waiting(stalls_);
    for (;;) {
        // Look first and act a period later: a PE may do its part just before it leaves.
        const bool ending = roster_.board().verdict().has_value();
        std::optional<int> missing;
        for (int pe = 0; pe < roster_.pes() && !missing; ++pe) {
            if (roster_.has_left(pe) && needs(pe)) missing = pe;
        }
        if (poll_for_one_period(done, began)) return;

        if (ending) throw Error("the job is ending");
        if (missing) {
            throw Error("waits for PE {}, which {}", *missing, roster_.how_it_left(*missing));
        }
        if (const std::optional<int> leaver = stalls_.inspect()) {
            throw Error("waits in vain: PE {} {}, and every PE that remains is waiting", *leaver,
                        roster_.how_it_left(*leaver));
        }
    }
}

}  // namespace farside::job
