#include "gpu/staging.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/bytes.hpp"
#include "cpu/access.hpp"

namespace farside {
namespace {

constexpr std::size_t buffer_bytes = MiB;
// Beyond these a copy engine is quicker than the CPU, whose loads from a GPU are very slow.
constexpr std::size_t longest_window_write = 16 * KiB;
constexpr std::size_t longest_window_read = 256;

// An atomic by the CPU, for memory that it can only copy.
template <typename Copier>
void read_and_write_back(Copier& copier, const Atomic& atomic, std::byte* on_gpu, void* old) {
    if (atomic.op == AtomicOp::load && old == nullptr) return;
    std::uint64_t word = 0;
    auto* const bytes = reinterpret_cast<std::byte*>(&word);
    if (atomic.op != AtomicOp::store) copier.read(bytes, on_gpu, atomic.width);
    const std::uint64_t before = word;
    atomic.deliver(cpu::apply(atomic, bytes), old);
    // A failed comparison must not undo a kernel's plain store.
    if (atomic.op == AtomicOp::store || word != before) copier.write(on_gpu, bytes, atomic.width);
}

}  // namespace

Staging& Staging::of(int gpu) {
    static auto* const all = new std::map<int, std::unique_ptr<Staging>>;
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    std::unique_ptr<Staging>& staging = (*all)[gpu];
    if (!staging) staging.reset(new Staging(gpu));
    return *staging;
}

void Staging::use(GpuCopier* copier) {
    const std::scoped_lock lock(mutex_);
    copier_ = copier != nullptr ? copier : &cuda_;
}

void Staging::prefer_windows(Windows which) {
    const std::scoped_lock lock(mutex_);
    preferred_ = std::max(preferred_, which);
}

std::shared_ptr<void> Staging::open_window(os::Bytes range) {
    // GDRCopy is not thread-safe, and all GPUs share it.
    static std::mutex library_mutex;
    const std::scoped_lock lock(library_mutex, mutex_);
    std::unique_ptr<gpu::GdrWindow> window = gpu::GdrWindow::try_open(range);
    if (!window) return nullptr;
    return {windows_.emplace_back(std::move(window)).get(), [this](void* closed) {
                const std::scoped_lock again(library_mutex, mutex_);
                std::erase_if(windows_, [&](const auto& each) { return each.get() == closed; });
            }};
}

void Staging::read(void* to, const std::byte* on_gpu, std::size_t bytes) {
    Access access(*this);
    access.read(to, on_gpu, bytes);
    access.finish();
}

void Staging::write(std::byte* on_gpu, const void* from, std::size_t bytes) {
    Access access(*this);
    access.write(on_gpu, from, bytes);
    access.finish();
}

void Staging::apply(const Atomic& atomic, std::byte* on_gpu, void* old) {
    Access access(*this);
    access.apply(atomic, on_gpu, old);
    access.finish();
}

void Staging::copy_between_gpus(std::byte* far, bool write, std::span<const Piece> pieces) {
    const std::scoped_lock lock(mutex_);
    const gpu::Gpu::Current current(gpu_);
    try {
        for (const auto& [local, offset, bytes] : pieces)
            cuda_.queue().copy(write ? far + offset : local, write ? local : far + offset, bytes);
    } catch (const std::exception&) {
        cuda_.queue().finish();  // those before it must not land later
        throw;
    }
    cuda_.queue().finish();
}

const gpu::GdrWindow* Staging::Access::window_for(const std::byte* on_gpu, std::size_t bytes,
                                                  bool writes) const {
    if (writes ? bytes > longest_window_write && staging_.preferred_ < Windows::for_writes
               : bytes > longest_window_read && staging_.preferred_ < Windows::for_all)
        return nullptr;
    for (const auto& window : staging_.windows_) {
        if (os::contains(window->range(), {const_cast<std::byte*>(on_gpu), bytes}))
            return window.get();
    }
    return nullptr;
}

void Staging::Access::read(void* to, const std::byte* on_gpu, std::size_t bytes) {
    auto* const destination = static_cast<std::byte*>(to);
    if (const auto* window = window_for(on_gpu, bytes, false)) {
        finish();
        window->read(destination, on_gpu, bytes);
    } else {
        staging_.copier_->read(destination, on_gpu, bytes);
    }
}

void Staging::Access::write(std::byte* on_gpu, const void* from, std::size_t bytes) {
    const auto* const source = static_cast<const std::byte*>(from);
    if (const auto* window = window_for(on_gpu, bytes, true)) {
        finish();
        window->write(on_gpu, source, bytes);
    } else {
        staging_.copier_->write(on_gpu, source, bytes);
    }
}

void Staging::Access::apply(const Atomic& atomic, std::byte* on_gpu, void* old) {
    if (const gpu::GdrWindow* const window = window_for(on_gpu, atomic.width, true)) {
        finish();
        read_and_write_back(*window, atomic, on_gpu, old);
    } else {
        staging_.copier_->apply(atomic, on_gpu, old);
    }
}

// This call of CUDA's waits for no kernel. NVIDIA's own proxy makes it too.
void Staging::Access::follow_nics() {
    if (std::exchange(follows_nics_, true)) return;
    const gpu::Gpu::Current current(staging_.gpu_);
    staging_.gpu_.flush_rdma_writes();
}

Staging::CudaCopier::CudaCopier(const gpu::Gpu& gpu)
    : gpu_(gpu), queue_(gpu), buffer_(gpu.allocate_pinned(buffer_bytes)) {}

void Staging::CudaCopier::read(std::byte* to, const std::byte* on_gpu, std::size_t bytes) {
    finish();
    const gpu::Gpu::Current current(gpu_);
    for (std::size_t done = 0; done < bytes; done += buffer_bytes) {
        const std::size_t part = std::min(bytes - done, buffer_bytes);
        queue_.copy(buffer_.get(), on_gpu + done, part);
        queue_.finish();
        std::memcpy(to + done, buffer_.get(), part);
    }
}

void Staging::CudaCopier::write(std::byte* on_gpu, const std::byte* from, std::size_t bytes) {
    const gpu::Gpu::Current current(gpu_);
    for (std::size_t done = 0; done < bytes; done += buffer_bytes) {
        const std::size_t part = std::min(bytes - done, buffer_bytes);
        if (queued_ + part > buffer_bytes) finish();
        std::byte* const copy = buffer_.get() + queued_;
        cpu::copy(copy, from + done, part);
        queued_ += align_up(part, sizeof(std::uint64_t));
        queue_.copy(on_gpu + done, copy, part);
    }
}

void Staging::CudaCopier::apply(const Atomic& atomic, std::byte* on_gpu, void* old) {
    read_and_write_back(*this, atomic, on_gpu, old);
}

void Staging::CudaCopier::finish() {
    if (std::exchange(queued_, 0) == 0) return;
    const gpu::Gpu::Current current(gpu_);
    queue_.finish();
}

}  // namespace farside
