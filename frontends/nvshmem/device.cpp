#include "nvshmem/device.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "job/lifecycle/call.hpp"
#include "nvshmem/modules.hpp"
#include "nvshmem/routines/kernels.hpp"

namespace farside::nvshmem {
namespace {

using gpu::Gpu;
using job::Blocking;

RemoteHeaps::Local local_at(const void* address) {
    return {const_cast<void*>(address), gpu::gpu_of(address).has_value()};
}

}  // namespace

Device::Device(job::Job& job, const std::vector<int>& neighbours, std::unique_ptr<Heap> heap,
               const Settings& settings)
    : job_(job),
      heap_(std::move(heap)),
      teams_(job, neighbours, *heap_, settings.timeout),
      copies_(heap_->gpu()),
      mover_(heap_->gpu(), settings.timeout),
      remote_heaps_(heap_->native_atomics() ? nullptr : std::make_unique<RemoteHeaps>(job, *heap_)),
      direct_(remote_heaps_ ? DirectPath::try_open(job, *heap_, *remote_heaps_, settings)
                            : nullptr),
      stalls_(job, settings.timeout),
      proxy_(*heap_, remote_heaps_.get(), direct_ ? &direct_->queues() : nullptr, stalls_) {
    inform_modules(false);
    heap_->staging().prefer_windows(Staging::Windows::for_writes);
    // Kernels of version 1 take no batches, and may leave no room for a kernel that does.
    if (remote_heaps_ && Modules::all().oldest_version() > 1) heap_->staging().use(&mover_);
    job.world().sync();
}

void Device::inform_modules(bool only_new) const {
    kernel::State state = heap_->state();
    state.ring = &proxy_.ring();
    state.staged = &mover_.staged();
    state.direct = direct_ ? direct_->on_gpu() : nullptr;
    const Gpu::Current current(heap_->gpu());
    Modules::all().inform(state, only_new, copies_);
}

const Chunk& Device::add_chunk(Chunk::Use use, std::size_t bytes, void* buffer) {
    const Chunk& chunk = heap_->add_chunk(job_, use, bytes, buffer);
    if (remote_heaps_) remote_heaps_->add(chunk);
    if (direct_) direct_->add(chunk);
    return chunk;
}

void Device::remove_chunk(const Chunk& chunk) {
    if (direct_) direct_->remove(chunk);
    if (remote_heaps_) remote_heaps_->remove(chunk);
    heap_->remove_chunk(chunk);
}

void Device::register_buffer(os::Bytes range) {
    const std::scoped_lock lock(buffers_mutex_);
    const auto next = buffers_.lower_bound(range.data() + range.size());
    if (range.data() == nullptr || range.empty() || heap_->chunk_at(range.data()) != nullptr ||
        (next != buffers_.begin() &&
         std::prev(next)->first + std::prev(next)->second.bytes > range.data())) {
        throw Error("the {} bytes at {} are none, or overlap the heap or a registered buffer",
                    range.size(), fmt::ptr(range.data()));
    }
    const bool on_gpu = local_at(range.data()).on_gpu;
    Buffer buffer{range.size(), on_gpu ? nullptr : heap_->gpu().pin(range), nullptr};
    if (remote_heaps_) buffer.region = remote_heaps_->expose(range, on_gpu);
    buffers_.emplace(range.data(), std::move(buffer));
}

void Device::unregister_buffer(const void* start) {
    quiet();
    const std::scoped_lock lock(buffers_mutex_);
    if (start == nullptr) {
        buffers_.clear();
    } else if (buffers_.erase(static_cast<const std::byte*>(start)) == 0) {
        throw Error("no registered buffer starts at {}", fmt::ptr(start));
    }
}

// Our GPU's kernels, which do the staging, may have no access to it.
bool Device::is_on_another_gpu(const void* address) const {
    return gpu::gpu_of(address).value_or(heap_->gpu().number()) != heap_->gpu().number();
}

void Device::finish_copies() const {
    const Gpu::Current current(heap_->gpu());
    copies_.finish();
}

void Device::copy(void* to, const void* from, const kernel::Strided& shape) const {
    const Gpu::Current current(heap_->gpu());
    if (const char* const reason = kernel::copy_strided(to, from, shape, copies_.stream()))
        throw Error("CUDA cannot copy memory: {}", reason);
    copies_.finish();
}

void Device::copy(void* to, const void* from, std::size_t bytes, Blocking blocking) const {
    const Gpu::Current current(heap_->gpu());
    copies_.copy(to, from, bytes);
    if (blocking == Blocking::yes) copies_.finish();
}

void Device::put(const Place& to, const void* from, std::size_t bytes, Blocking blocking) {
    lifecycle::Call::note(to.pe, bytes);
    if (bytes == 0) return;
    if (to.mapped != nullptr) {
        copy(to.mapped, from, bytes, blocking);
        return;
    }
    if (is_on_another_gpu(from)) {
        Blob on_host(bytes);
        copy(on_host.data(), from, bytes, Blocking::yes);
        if (const auto operation = remote_heaps_->put(to, {on_host.data(), false}, bytes))
            remote_heaps_->channel().wait_for_buffer(operation, true);
        return;
    }
    const auto operation = remote_heaps_->put(to, local_at(from), bytes);
    if (operation && blocking == Blocking::yes)
        remote_heaps_->channel().wait_for_buffer(operation, true);
}

void Device::get(void* to, const Place& from, std::size_t bytes, Blocking blocking) {
    lifecycle::Call::note(from.pe, bytes);
    if (bytes == 0) return;
    if (from.mapped != nullptr) {
        copy(to, from.mapped, bytes, blocking);
        return;
    }
    if (is_on_another_gpu(to)) {
        Blob on_host(bytes);
        remote_heaps_->channel().wait_for_buffer(
            remote_heaps_->get({on_host.data(), false}, from, bytes), false);
        copy(to, on_host.data(), bytes, Blocking::yes);
        return;
    }
    const auto operation = remote_heaps_->get(local_at(to), from, bytes);
    if (blocking == Blocking::yes) remote_heaps_->channel().wait_for_buffer(operation, false);
}

void Device::put(const Place& to, const void* from, const kernel::Strided& shape) {
    lifecycle::Call::note(to.pe, shape.count * shape.element);
    if (to.mapped != nullptr) {
        copy(to.mapped, from, shape);
        return;
    }
    Blob packed(shape.count * shape.element);
    copy(packed.data(), from, {shape.count, shape.element, 1, shape.source_stride});
    for (std::size_t at = 0; at < packed.size(); at += shape.element) {
        remote_heaps_->put_value(
            {nullptr, to.pe, to.offset + (at * static_cast<std::size_t>(shape.dest_stride))},
            &packed[at], shape.element);
    }
}

void Device::get(void* to, const Place& from, const kernel::Strided& shape) {
    lifecycle::Call::note(from.pe, shape.count * shape.element);
    if (from.mapped != nullptr) {
        copy(to, from.mapped, shape);
        return;
    }
    Blob packed(shape.count * shape.element);
    for (std::size_t at = 0; at < packed.size(); at += shape.element) {
        remote_heaps_->get_value(
            &packed[at],
            {nullptr, from.pe, from.offset + (at * static_cast<std::size_t>(shape.source_stride))},
            shape.element);
    }
    remote_heaps_->channel().flush();
    copy(to, packed.data(), {shape.count, shape.element, shape.dest_stride, 1});
}

// It goes where a kernel's would, so that they are atomic with each other.
void Device::apply(const Atomic& atomic, const Place& word, void* old) {
    lifecycle::Call::note(word.pe, atomic.width);
    if (word.mapped != nullptr) finish_copies();  // there may have been a fence
    if (!remote_heaps_) {
        const std::scoped_lock lock(mover_mutex_);
        mover_.apply(atomic, word.mapped, old);
        mover_.finish();
    } else if (word.pe == job_.pe()) {
        heap_->staging().apply(atomic, word.mapped, old);
    } else {
        remote_heaps_->update(word, atomic, old);
        // A copy to a mapped PE could overtake it otherwise.
        if (old != nullptr || word.mapped != nullptr) remote_heaps_->channel().flush();
    }
}

// Copies keep their order anyway.
void Device::fence() {
    if (remote_heaps_) remote_heaps_->fence();
}

void Device::quiet() {
    if (direct_) direct_->drain();
    if (remote_heaps_) {
        proxy_.drain(job_.waiter());
        remote_heaps_->channel().flush();
    }
    finish_copies();
}

void Device::leave() {
    stalls_.begin_departure();
    heap_->gpu().synchronize();
    // Copies have no kernel to wait for any more, and the mover's is about to lose its state.
    heap_->staging().use(nullptr);
    mover_.stop();
    quiet();
    teams_.announce_departure(
        [&](const Place& to, std::uint64_t word) { put(to, &word, sizeof word, Blocking::yes); });
    quiet();
    proxy_.stop();
    stalls_.announce_departure();
}

void Device::print_statistics() const {
    if (!remote_heaps_) return;
    const auto [transfers, bytes, atomics] = proxy_.counts();
    if (direct_) {
        log("PE {}: stats: kernels, directly: {} transfers, {} doorbells", job_.pe(),
            direct_->queues().messages(), direct_->queues().doorbells());
    }
    log("PE {}: stats: kernels, by the proxy: {} transfers, {} bytes, {} atomics", job_.pe(),
        transfers, bytes, atomics);
}

}  // namespace farside::nvshmem
