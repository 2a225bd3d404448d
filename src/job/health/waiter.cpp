#include "job/health/waiter.hpp"

#include <algorithm>
#include <optional>
#include <thread>

#include "base/error.hpp"
#include "job/health/activity.hpp"
#include "job/network.hpp"
#include "rma/engine.hpp"

namespace farside::job {

// A nap is a small part of the time for which nothing has happened, so it adds little to any wait.
// A PE with a core of its own has less reason to sleep.
bool Waiter::poll_for_one_period(const std::function<bool()>& done, Clock::time_point& quiet_since,
                                 rma::Stream* stream) const {
    constexpr Clock::duration longest_nap = 4ms;
    unsigned empty_polls = 0;
    Clock::time_point now = Clock::now();
    for (const auto end = now + StallDetector::period; now < end; now = Clock::now()) {
        const Clock::duration waited = now - quiet_since;
        const bool attentive = waited < (crowded_ ? 1ms : 20ms);
        if (front_end_.lend_time != nullptr && waited > 100us) front_end_.lend_time();
        if (stream != nullptr ? stream->poll(attentive, now)
                              : network_ != nullptr && network_->engine().poll(attentive, now)) {
            quiet_since = now;
        } else if (attentive) {
            // A poll is a pause already, and a yield would delay the next.
            if (crowded_ || network_ == nullptr || ++empty_polls % 64 == 0)
                std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(std::min(waited / (crowded_ ? 16 : 256), longest_nap));
        }
        if (attentive ? spin(done) : done()) return true;
    }
    return false;
}

void Waiter::let_others_run() {
    if (membership_.control_block().abort_status()) throw Error("the job is ending");
    constexpr auto relaxed = std::memory_order_relaxed;
    WaitStatus& wait_status = membership_.mine().wait_status;
    wait_status.polls.store(wait_status.polls.load(relaxed) + 1, relaxed);
    if (const char* const routine = front_end_.routine();
        routine != polling_with_.load(relaxed) &&
        wait_status.waiting_since.load() == Clock::time_point()) {
        polling_with_ = routine;
        write_routine(wait_status, routine);
    }
    const bool progressed = network_ != nullptr && network_->engine().poll();
    if (crowded_ && !progressed) std::this_thread::yield();
}

void Waiter::allow_for_abort_status() {
    for (const auto deadline = Clock::now() + 300ms; Clock::now() < deadline;) {
        let_others_run();
        std::this_thread::sleep_for(1ms);
    }
}

// Empty if nobody is.
std::string Waiter::find_missing(const std::function<bool(int)>& needs) const {
    for (int pe = 0; needs && pe < membership_.pes(); ++pe) {
        if (!needs(pe)) continue;
        const char* how = nullptr;
        if (membership_.has_left(pe)) {
            how = membership_.how_it_left(pe);
        } else if (network_ != nullptr && !membership_.follows(pe)) {
            how = network_->departure_of(pe);
        }
        if (how != nullptr) return fmt::format("PE {}, which {}", pe, how);
    }
    return "";
}

void Waiter::wait_patiently(const std::function<bool()>& done,
                            const std::function<bool(int)>& needs, rma::Stream* stream) {
    const Clock::time_point began = Clock::now();
    Clock::time_point quiet_since = began;
    if (poll_for_one_period(done, quiet_since, stream)) return;

    StallDetector::Waiting waiting(stalls_, front_end_.routine(), began);
    polling_with_ = nullptr;
    using Purpose = StallDetector::Purpose;
    Purpose purpose = checking_ && needs ? Purpose::deadlocks : Purpose::none;
    if (purpose == Purpose::none && spans_hosts_) purpose = Purpose::leavers_elsewhere;
    for (bool site_due = checking_;;) {
        if (site_due && Clock::now() - began > 500ms) {
            waiting.rename(fmt::format("{} at {}", front_end_.routine(), front_end_.call_site()));
            site_due = false;
        }
        // Look first and act a period later: a PE may do its part just before it leaves.
        const bool ending = membership_.control_block().abort_status().has_value();
        const std::string missing = ending ? "" : find_missing(needs);
        if (poll_for_one_period(done, quiet_since, stream)) return;

        if (ending) throw Error("the job is ending");
        if (!missing.empty()) throw Error("waits for {}", missing);
        const bool sending = network_ != nullptr && network_->busy();
        if (const std::optional<int> leaver = stalls_.inspect(sending, purpose)) {
            throw Error("waits in vain: PE {} {}, and every PE that remains is waiting", *leaver,
                        membership_.how_it_left(*leaver));
        }
    }
}

}  // namespace farside::job
