#pragma once

#include <farside/nvshmem/state.h>

#include "job/job.hpp"

namespace farside::nvshmem {

// Finds kernels that wait in vain. The host cannot see what a kernel's other threads are doing, so
// it goes by time: some PE has left, and on each of the others a kernel has waited for the whole
// timeout, while no other wait has ended and the proxy has had no request.
class StallWatch {
  public:
    // Every PE makes one. A sync must follow.
    StallWatch(job::Job& job, Clock::duration timeout);

    // For the proxy, every few milliseconds. `requests` is how many it has had.
    void inspect(kernel::Ring& ring, std::uint64_t requests);
    // Once our kernels have ended, and the proxy has stopped.
    void announce_departure() const { show(left); }

  private:
    enum Condition : std::uint32_t {
        running,
        stalled,
        left
    };  // NOLINT(*-enum-size): it is read as a word

    void show(Condition condition) const { std::atomic_ref(*condition_).store(condition); }
    std::optional<int> find_leaver_if_all_stall() const;

    job::Job& job_;
    const Clock::duration timeout_;
    std::uint32_t* condition_;  // in the job's own heap
    std::uint64_t requests_ = 0;
    Clock::time_point waiting_since_ = Clock::now();
    Clock::time_point last_report_;
    Clock::time_point next_survey_;
};

}  // namespace farside::nvshmem
