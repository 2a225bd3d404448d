#pragma once

#include <farside/nvshmem/state.h>

#include <atomic>
#include <condition_variable>
#include <thread>

#include "base/clock.hpp"
#include "gpu/staging.hpp"

namespace farside::nvshmem {

// Has kernels do the staging, so that the proxy depends on no call of CUDA's.
//
// CUDA holds up a copy or a launch while another thread is in a call that waits for a kernel, and
// that kernel may be waiting for the proxy. So batches wait in pinned memory for any kernel that
// waits in NVSHMEM. A thread of our own also launches one for them, and only that thread can be
// held up. include/farside/nvshmem/staging.h has the kernels' end.
//
// Values that are written one after another, to different words, may land in any order.
class Mover final : public GpuCopier {
  public:
    // It warns once if a batch waits for longer than `patience`.
    Mover(const gpu::Gpu& gpu, Clock::duration patience);
    Mover(const Mover&) = delete;
    Mover& operator=(const Mover&) = delete;
    ~Mover() { stop(); }

    // Waits for its kernel to end. It must have no more work.
    void stop();

    kernel::Staged& staged() const { return staged_; }

    void read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) override;
    void write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) override;
    void apply(const Atomic& atomic, std::byte* on_gpu, void* old) override;
    void finish() override;

  private:
    using Step = kernel::Staged::Step;
    struct Result {
        void* to;
        const void* from;
        std::size_t bytes;
    };

    Step& add(Step step, bool joins_run);
    std::size_t add_copy(Step::Kind kind, const std::byte* on_gpu, std::size_t bytes);
    bool is_first_in_run(const std::byte* on_gpu);
    void start_batch();
    void post(bool urgent);
    bool is_done() const;
    void wait_for_batch();
    void launch_when_asked();

    const gpu::Gpu& gpu_;
    const Clock::duration patience_;
    gpu::Memory memory_;
    kernel::Staged& staged_;

    // The batch that is being filled.
    std::uint32_t number_ = 0;
    std::uint16_t steps_ = 0;
    std::size_t data_bytes_ = 0;
    Step* run_ = nullptr;
    std::vector<Result> results_;
    // A hash set of the words that the run writes. Those of earlier runs count as vacant.
    struct Written {
        std::uint64_t run = 0;
        std::uintptr_t word = 0;
    };
    std::vector<Written> written_;
    std::uint64_t runs_ = 0;
    bool has_warned_ = false;

    gpu::CopyQueue stream_;
    std::mutex mutex_;
    std::condition_variable asked_;
    bool stopping_ = false;
    std::string failure_;  // it is fixed once has_failed_
    std::atomic<bool> has_failed_ = false;
    std::atomic<Clock::time_point> launching_since_ = Clock::time_point::max();
    std::thread launcher_;
};

// The kernels' number for it, and back.
kernel::Op op_for_kernels(AtomicOp op);
AtomicOp op_for_engine(kernel::Op op);

}  // namespace farside::nvshmem
