#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "os/cuda.hpp"
#include "os/gdrcopy.hpp"
#include "transport/operations.hpp"

namespace farside {

// How this process's CPU reaches one GPU's memory: through a pinned buffer, or for short copies
// through GDRCopy.
class Staging {
  public:
    // It lasts as long as the process. Throws if there is no such GPU.
    static Staging& of(int gpu);

    const os::cuda::Gpu& gpu() const { return gpu_; }

    // While the result is held, short copies in that range use GDRCopy. Null if they cannot.
    std::shared_ptr<void> open_window(os::Bytes range);

    // One thread's turn. Its operations take effect in order, and its atomics are atomic with
    // those of other turns. The GPU's side may also be host memory.
    class Access {
      public:
        explicit Access(Staging& staging) : staging_(staging), lock_(staging.mutex_) {}

        Staging& staging() const { return staging_; }
        void read(void* to, const std::byte* on_gpu, std::size_t bytes);
        // It may last until finish(), but its source is free at once.
        void write(std::byte* on_gpu, const void* from, std::size_t bytes);
        // Returns the old value.
        std::uint64_t apply(const Atomic& atomic, std::byte* on_gpu);
        // Later writes will follow those that NICs have delivered.
        void follow_nics();
        void finish();

      private:
        const os::GdrWindow* window_for(const std::byte* on_gpu, std::size_t bytes) const;
        const os::cuda::CopyQueue& queue();

        Staging& staging_;
        std::scoped_lock<std::mutex> lock_;
        std::optional<os::cuda::Gpu::Current> current_;
        bool follows_nics_ = false;
    };

    // Each is a turn of its own.
    void read(void* to, const std::byte* on_gpu, std::size_t bytes);
    void write(std::byte* on_gpu, const void* from, std::size_t bytes);
    std::uint64_t apply(const Atomic& atomic, std::byte* on_gpu);
    // The pieces' offsets are from `far`, which is on this GPU or on one that it reaches.
    void copy_between_gpus(std::byte* far, bool write, std::span<const Piece> pieces);

  private:
    explicit Staging(int gpu);

    os::cuda::Gpu gpu_;
    os::cuda::CopyQueue queue_;
    os::cuda::Memory buffer_;
    std::mutex mutex_;
    std::size_t queued_ = 0;  // bytes of the buffer that writes have yet to read
    std::vector<std::unique_ptr<os::GdrWindow>> windows_;
};

}  // namespace farside
