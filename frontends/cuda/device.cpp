#include "cuda/device.hpp"

#include "common/call.hpp"
#include "cuda/modules.hpp"

namespace farside::nvshmem {
namespace {

using job::Blocking;
using os::cuda::Gpu;

Courier::Local local_at(const void* address) {
    return {const_cast<void*>(address), os::cuda::gpu_of(address).has_value()};
}

}  // namespace

Device::Device(job::Job& job, const std::vector<int>& neighbours, std::unique_ptr<Heap> heap)
    : job_(job),
      heap_(std::move(heap)),
      teams_(job, neighbours, *heap_),
      copies_(heap_->gpu()),
      courier_(heap_->native_atomics() ? nullptr : std::make_unique<Courier>(job, *heap_)),
      proxy_(*heap_, courier_.get()) {
    inform_modules(false);
    job.world().sync();
}

void Device::inform_modules(bool only_new) const {
    kernel::State state = heap_->state();
    state.ring = &proxy_.ring();
    const Gpu::Current current(heap_->gpu());
    Modules::all().inform(state, only_new);
}

void Device::copy(void* to, const void* from, std::size_t bytes, Blocking blocking) const {
    const Gpu::Current current(heap_->gpu());
    copies_.copy(to, from, bytes);
    if (blocking == Blocking::yes) copies_.finish();
}

void Device::put(const Place& to, const void* from, std::size_t bytes, Blocking blocking) {
    front::Call::note(to.pe, bytes);
    if (bytes == 0) return;
    if (to.mapped != nullptr) {
        copy(to.mapped, from, bytes, blocking);
        return;
    }
    const auto operation = courier_->put(to, local_at(from), bytes);
    if (operation && blocking == Blocking::yes)
        courier_->channel().wait_for_buffer(operation, true);
}

void Device::get(void* to, const Place& from, std::size_t bytes, Blocking blocking) {
    front::Call::note(from.pe, bytes);
    if (bytes == 0) return;
    if (from.mapped != nullptr) {
        copy(to, from.mapped, bytes, blocking);
        return;
    }
    const auto operation = courier_->get(local_at(to), from, bytes);
    if (blocking == Blocking::yes) courier_->channel().wait_for_buffer(operation, false);
}

// Copies keep their order anyway.
void Device::fence() {
    if (courier_) courier_->channel().fence();
}

void Device::quiet() {
    if (courier_) {
        proxy_.drain(job_.waiter());
        courier_->channel().flush();
    }
    const Gpu::Current current(heap_->gpu());
    copies_.finish();
}

void Device::leave() {
    heap_->gpu().synchronize();
    quiet();
    teams_.announce_departure(
        [&](const Place& to, std::uint64_t word) { put(to, &word, sizeof word, Blocking::yes); });
    quiet();
    proxy_.stop();
    heap_->unmap_neighbours();
}

}  // namespace farside::nvshmem
