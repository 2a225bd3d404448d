#include "nvshmem/library.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "job/lifecycle/ending.hpp"
#include "nvshmem/modules.hpp"
#include "nvshmem/process.hpp"

namespace farside::nvshmem {

Library::Library(job::Bootstrap& bootstrap, Settings settings)
    : bootstrap_(bootstrap), settings_(std::move(settings)) {
    start_job(settings_);
}

// The job's own heap holds only a few words, and its checks know nothing of kernels.
void Library::start_job(const Settings& settings) {
    Settings for_job = settings;
    for_job.heap_size = (16 * MiB) + (static_cast<std::size_t>(bootstrap_.pes()) * KiB);
    for_job.check = false;
    job_ = std::make_unique<job::Job>(bootstrap_, no_globals_, for_job, lifecycle::hooks(), true);
    running_ = job_.get();
}

std::unique_ptr<Device> Library::take_device() {
    const std::optional<int> chosen = gpu::chosen_gpu();
    auto heap =
        std::make_unique<Heap>(*job_, bootstrap_.neighbours(), chosen.value_or(0), settings_);
    if (!chosen) heap->gpu().choose();
    // Only now do we learn that PEs on one host need the network too.
    if (!heap->native_atomics() && !job_->networked()) {
        if (!job_->world().holds_for_all(settings_.transport != Transport::shm))
            throw Error(
                "FARSIDE_TRANSPORT is shm, but these GPUs do not share memory and atomics; unset "
                "it");
        job_->finish(job::Departure::finalized);
        running_ = nullptr;
        job_.reset();
        Settings networked = settings_;
        networked.network_only = true;
        start_job(networked);
    }
    return std::make_unique<Device>(*job_, bootstrap_.neighbours(), std::move(heap), settings_);
}

Device& Library::device() {
    if (Device* const taken = device_if_taken()) return *taken;
    const std::scoped_lock lock(mutex_);
    if (!device_) {
        device_ = take_device();
        finish_before_cuda_exits();
    }
    return *(taken_ = device_.get());
}

Device* Library::device_if_taken() {
    Device* const taken = taken_;
    if (taken != nullptr && Modules::all().any_is_new()) taken->inform_modules(true);
    return taken;
}

Device& Library::taken_device() {
    if (Device* const taken = device_if_taken()) return *taken;
    throw Error("this PE has no GPU yet; call cudaSetDevice, and then nvshmem_malloc");
}

job::PeRange Library::pes_of(nvshmem_team_t team) {
    device_if_taken();  // any call serves to inform a library that has just been loaded
    if (team == NVSHMEM_TEAM_WORLD) return {0, 1, bootstrap_.pes()};
    if (team == NVSHMEMX_TEAM_NODE) return job::PeRange::of_sorted(bootstrap_.neighbours());
    return taken_device().teams().at(team).pes;
}

void Library::finish(job::Departure how) {
    if (device_) device_->leave();
    if (device_ && how == job::Departure::finalized) {
        const gpu::Gpu::Current current(device_->heap().gpu());
        Modules::all().withdraw_state();
        if (settings_.stats) device_->print_statistics();
    }
    job_->finish(how);
}

// Others may still use our memory, so a PE that has not finalized waits for them.
void Library::on_exit(int status) {
    if (status == 0) finish(job::Departure::exited);
    if (Device* const device = device_if_taken()) device->stop_proxy();
}

}  // namespace farside::nvshmem
