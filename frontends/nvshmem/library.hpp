#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "job/lifecycle/instance.hpp"
#include "nvshmem/device.hpp"

namespace farside::nvshmem {

// From an initialisation to its finalization. The PEs meet first, and take their GPUs later, since
// a program needs its rank to choose one.
class Library final : public lifecycle::Instance {
  public:
    // Collective.
    Library(job::Bootstrap& bootstrap, Settings settings);

    const job::Job* running_job() const override { return running_; }
    job::Job& job() { return *job_; }
    int pe() const { return bootstrap_.pe(); }

    // Collective the first time. It takes the calling thread's GPU, or else the first.
    Device& device();
    // Null before then.
    Device* device_if_taken();
    // Throws before then.
    Device& taken_device();

    // The world and the node need no device.
    job::PeRange pes_of(nvshmem_team_t team);

    void finish(job::Departure how) override;
    void on_exit(int status) override;

  private:
    void start_job(const Settings& settings);
    std::unique_ptr<Device> take_device();

    job::Bootstrap& bootstrap_;
    const Settings settings_;
    job::Globals no_globals_{os::ProgramImage()};
    std::unique_ptr<job::Job> job_;
    std::atomic<const job::Job*> running_ = nullptr;
    std::mutex mutex_;
    std::unique_ptr<Device> device_;
    std::atomic<Device*> taken_ = nullptr;
};

}  // namespace farside::nvshmem
