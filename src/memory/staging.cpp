#include "memory/staging.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/bytes.hpp"
#include "transport/shm/access.hpp"

namespace farside {
namespace {

constexpr std::size_t buffer_bytes = MiB;
// Beyond these a copy engine is quicker than the CPU, whose loads from a GPU are very slow.
constexpr std::size_t longest_window_write = 16 * KiB;
constexpr std::size_t longest_window_read = 256;

}  // namespace

Staging& Staging::of(int gpu) {
    static auto* const all = new std::map<int, std::unique_ptr<Staging>>;
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    std::unique_ptr<Staging>& staging = (*all)[gpu];
    if (!staging) staging.reset(new Staging(gpu));
    return *staging;
}

Staging::Staging(int gpu) : gpu_(gpu), queue_(gpu_), buffer_(gpu_.allocate_pinned(buffer_bytes)) {}

std::shared_ptr<void> Staging::open_window(os::Bytes range) {
    // GDRCopy is not thread-safe, and all GPUs share it.
    static std::mutex library_mutex;
    const std::scoped_lock lock(library_mutex, mutex_);
    std::unique_ptr<os::GdrWindow> window = os::GdrWindow::try_open(range);
    if (!window) return nullptr;
    return {windows_.emplace_back(std::move(window)).get(), [this](void* closed) {
                const std::scoped_lock again(library_mutex, mutex_);
                std::erase_if(windows_, [&](const auto& each) { return each.get() == closed; });
            }};
}

void Staging::read(void* to, const std::byte* on_gpu, std::size_t bytes) {
    Access(*this).read(to, on_gpu, bytes);
}

void Staging::write(std::byte* on_gpu, const void* from, std::size_t bytes) {
    Access access(*this);
    access.write(on_gpu, from, bytes);
    access.finish();
}

std::uint64_t Staging::apply(const Atomic& atomic, std::byte* on_gpu) {
    Access access(*this);
    const std::uint64_t old = access.apply(atomic, on_gpu);
    access.finish();
    return old;
}

void Staging::copy_between_gpus(std::byte* far, bool write, std::span<const Piece> pieces) {
    const std::scoped_lock lock(mutex_);
    const os::cuda::Gpu::Current current(gpu_);
    try {
        for (const auto& [local, offset, bytes] : pieces)
            queue_.copy(write ? far + offset : local, write ? local : far + offset, bytes);
    } catch (const std::exception&) {
        queue_.finish();  // those before it must not land later
        throw;
    }
    queue_.finish();
}

const os::GdrWindow* Staging::Access::window_for(const std::byte* on_gpu, std::size_t bytes) const {
    for (const auto& window : staging_.windows_) {
        if (os::contains(window->range(), {const_cast<std::byte*>(on_gpu), bytes}))
            return window.get();
    }
    return nullptr;
}

const os::cuda::CopyQueue& Staging::Access::queue() {
    if (!current_) current_.emplace(staging_.gpu_);
    return staging_.queue_;
}

void Staging::Access::read(void* to, const std::byte* on_gpu, std::size_t bytes) {
    finish();
    auto* const destination = static_cast<std::byte*>(to);
    if (const auto* window = bytes <= longest_window_read ? window_for(on_gpu, bytes) : nullptr) {
        window->read(destination, on_gpu, bytes);
        return;
    }
    for (std::size_t done = 0; done < bytes; done += buffer_bytes) {
        const std::size_t part = std::min(bytes - done, buffer_bytes);
        queue().copy(staging_.buffer_.get(), on_gpu + done, part);
        queue().finish();
        std::memcpy(destination + done, staging_.buffer_.get(), part);
    }
}

void Staging::Access::write(std::byte* on_gpu, const void* from, std::size_t bytes) {
    const auto* const source = static_cast<const std::byte*>(from);
    if (const auto* window = bytes <= longest_window_write ? window_for(on_gpu, bytes) : nullptr) {
        finish();
        window->write(on_gpu, source, bytes);
        return;
    }
    for (std::size_t done = 0; done < bytes; done += buffer_bytes) {
        const std::size_t part = std::min(bytes - done, buffer_bytes);
        if (staging_.queued_ + part > buffer_bytes) finish();
        std::byte* const copy = staging_.buffer_.get() + staging_.queued_;
        shm::copy(copy, source + done, part);
        staging_.queued_ += align_up(part, sizeof(std::uint64_t));
        queue().copy(on_gpu + done, copy, part);
    }
}

std::uint64_t Staging::Access::apply(const Atomic& atomic, std::byte* on_gpu) {
    std::uint64_t word = 0;
    if (atomic.op != AtomicOp::store) read(&word, on_gpu, atomic.width);
    const std::uint64_t before = word;
    const std::uint64_t old = shm::apply(atomic, reinterpret_cast<std::byte*>(&word));
    // A failed comparison must not undo a kernel's plain store.
    if (atomic.op == AtomicOp::store || word != before) write(on_gpu, &word, atomic.width);
    return old;
}

void Staging::Access::follow_nics() {
    if (std::exchange(follows_nics_, true)) return;
    queue();
    staging_.gpu_.flush_rdma_writes();
}

void Staging::Access::finish() {
    if (std::exchange(staging_.queued_, 0) != 0) queue().finish();
}

}  // namespace farside
