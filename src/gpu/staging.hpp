#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/operations.hpp"
#include "gpu/cuda.hpp"
#include "gpu/gdrcopy.hpp"

namespace farside {

// Moves bytes between the host and a GPU, for one thread at a time. An operation may last until
// finish(), but its source is free at once.
class GpuCopier {
  public:
    virtual void read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) = 0;
    virtual void write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) = 0;
    // The old value goes to `old`, unless that is null.
    virtual void apply(const Atomic& atomic, std::byte* on_gpu, void* old) = 0;
    virtual void finish() = 0;

  protected:
    GpuCopier() = default;
    GpuCopier(const GpuCopier&) = default;
    GpuCopier& operator=(const GpuCopier&) = default;
    ~GpuCopier() = default;
};

// How this process's CPU reaches one GPU's memory: through a GpuCopier, or for short copies
// through GDRCopy.
class Staging {
  public:
    // It lasts as long as the process. Throws if there is no such GPU.
    static Staging& of(int gpu);

    const gpu::Gpu& gpu() const { return gpu_; }

    // While the result is held, short copies in that range use GDRCopy. Null if they cannot.
    std::shared_ptr<void> open_window(os::Bytes range);

    // From now on that copier takes the place of CUDA's copies. Null gives it back to them.
    void use(GpuCopier* copier);
    enum class Windows : std::uint8_t { for_short_copies, for_writes, for_all };
    // From now on, those of any length use GDRCopy where a window is open.
    void prefer_windows(Windows which);

    // One thread's turn. Its operations take effect in order, and its atomics are atomic with
    // those of other turns.
    class Access {
      public:
        explicit Access(Staging& staging) : staging_(staging), lock_(staging.mutex_) {}

        Staging& staging() const { return staging_; }
        // As a GpuCopier's.
        void read(void* to, const std::byte* on_gpu, std::size_t bytes);
        void write(std::byte* on_gpu, const void* from, std::size_t bytes);
        void apply(const Atomic& atomic, std::byte* on_gpu, void* old);
        // Later writes will follow those that NICs have delivered.
        void follow_nics();
        void finish() { staging_.copier_->finish(); }

      private:
        const gpu::GdrWindow* window_for(const std::byte* on_gpu, std::size_t bytes,
                                         bool writes) const;

        Staging& staging_;
        std::scoped_lock<std::mutex> lock_;
        bool follows_nics_ = false;
    };

    // Each is a turn of its own.
    void read(void* to, const std::byte* on_gpu, std::size_t bytes);
    void write(std::byte* on_gpu, const void* from, std::size_t bytes);
    void apply(const Atomic& atomic, std::byte* on_gpu, void* old);
    // The pieces' offsets are from `far`, which is on this GPU or on one that it reaches.
    void copy_between_gpus(std::byte* far, bool write, std::span<const Piece> pieces);

  private:
    // CUDA's copies, through a pinned buffer.
    class CudaCopier final : public GpuCopier {
      public:
        explicit CudaCopier(const gpu::Gpu& gpu);

        void read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) override;
        void write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) override;
        void apply(const Atomic& atomic, std::byte* on_gpu, void* old) override;
        void finish() override;
        const gpu::CopyQueue& queue() const { return queue_; }

      private:
        const gpu::Gpu& gpu_;
        gpu::CopyQueue queue_;
        gpu::Memory buffer_;
        std::size_t queued_ = 0;  // bytes of the buffer that writes have yet to read
    };

    explicit Staging(int gpu) : gpu_(gpu), cuda_(gpu_) {}

    gpu::Gpu gpu_;
    CudaCopier cuda_;
    std::mutex mutex_;
    GpuCopier* copier_ = &cuda_;
    Windows preferred_ = Windows::for_short_copies;
    std::vector<std::unique_ptr<gpu::GdrWindow>> windows_;
};

}  // namespace farside
