#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "job/health/membership.hpp"

namespace farside::job {

// A wait for a value does not say which PE is to write it. This finds the case where nobody can:
// some PE has left, and every thread of every other PE has been waiting ever since.
//
// Each PE publishes how many inspections in a row found all its threads waiting, beside a serial
// number that changes whenever a long wait ends. If every count rises and no serial changes, each
// PE has looked at its condition again after the last write that anyone made. PEs on other hosts
// have no counts here, so in a job that has any, PE 0's Watchdog gathers them all and decides.
class StallDetector {
  public:
    static constexpr std::chrono::milliseconds period{25};

    StallDetector(const Membership& membership, std::vector<pid_t> helper_threads)
        : membership_(membership), helper_threads_(std::move(helper_threads)) {}

    // Whether a PE's count, as read at two moments, shows that all its threads waited throughout,
    // and for long enough before.
    static bool was_stuck(std::uint64_t first, std::uint64_t latest);

    // Whether that count is only for finding out if a value can still be written.
    static bool awaits_value(std::uint64_t count);

    // Marks the calling thread as being in a long wait. The PE's WaitStatus shows the longest.
    class Waiting {
      public:
        Waiting(StallDetector& detector, std::string routine, Clock::time_point since);
        Waiting(const Waiting&) = delete;
        Waiting& operator=(const Waiting&) = delete;
        ~Waiting();

        void rename(std::string routine);

      private:
        friend StallDetector;
        StallDetector& detector_;
        pid_t thread_;
        std::string routine_;
        Clock::time_point since_;
    };

    // For waiting threads to call once a period. If the job is stuck, returns a PE that has left.
    // `sending` says that operations of this PE's are still on their way. Until a PE is seen to
    // have left, it counts only for some `purpose`.
    enum class Purpose : std::uint8_t { none, deadlocks, leavers_elsewhere };
    std::optional<int> inspect(bool sending, Purpose purpose);

  private:
    void restart_count();
    void show_longest_wait() const;

    const Membership& membership_;
    const std::vector<pid_t> helper_threads_;
    std::mutex mutex_;
    std::vector<const Waiting*> waiting_;
    Clock::time_point last_inspection_;
    std::vector<std::uint64_t> first_seen_;
};

}  // namespace farside::job
