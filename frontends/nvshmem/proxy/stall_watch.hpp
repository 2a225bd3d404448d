#pragma once

#include <farside/nvshmem/state.h>

#include "job/job.hpp"

namespace farside::nvshmem {

// Finds kernels that wait in vain. The host cannot see what a kernel's other threads are doing, so
// it goes by time: some PE has begun to leave, and on each that remains a kernel has waited for the
// whole timeout, while no other wait has ended and the proxy has had no request.
class StallWatch {
  public:
    // Every PE makes one. A sync must follow.
    StallWatch(job::Job& job, Clock::duration timeout);

    // For the proxy, every few milliseconds. `requests` is how many it has had.
    void inspect(kernel::Ring& ring, std::uint64_t requests);
    // The host will start nothing more.
    void begin_departure() { is_leaving_ = true; }
    // Once our kernels have ended, and the proxy has stopped.
    void announce_departure() const { show(left); }

  private:
    // NOLINTNEXTLINE(*-enum-size): it is read as a word
    enum Condition : std::uint32_t { running, stalled, stalled_while_leaving, left };

    void show(Condition condition) const { std::atomic_ref(*condition_).store(condition); }
    std::optional<int> find_leaver_if_all_stall() const;

    job::Job& job_;
    const Clock::duration timeout_;
    std::uint32_t* condition_;  // in the job's own heap
    std::uint64_t requests_ = 0;
    Clock::time_point waiting_since_ = Clock::now();
    Clock::time_point last_report_;
    Clock::time_point next_survey_;
    Clock::time_point last_hope_;  // when some PE last seemed to be running
    std::atomic<bool> is_leaving_ = false;
};

}  // namespace farside::nvshmem
