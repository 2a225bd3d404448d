#include "nvshmem/remote_heaps.hpp"

#include <algorithm>

namespace farside::nvshmem {

RemoteHeaps::RemoteHeaps(job::Job& job, const Heap& heap)
    : job_(job),
      heap_(heap),
      table_(heap.span()),
      channel_(job.new_channel()),
      fences_told_(static_cast<std::size_t>(job.pes())) {
    for (const Chunk& chunk : heap.chunks()) add(chunk);
}

std::shared_ptr<const LocalRegion> RemoteHeaps::expose(os::Bytes range, bool on_gpu) const {
    return engine().expose([&](Registrar& registrar) {
        return on_gpu ? registrar.register_staged(
                            range, {Rights::read_write, MemoryType::cuda, heap_.gpu().number()})
                      : registrar.register_memory(range, {});
    });
}

void RemoteHeaps::add(const Chunk& chunk) {
    const std::shared_ptr<const LocalRegion> region = expose(chunk.for_nics, true);
    const job::KeyDirectory::Entry key = job_.network()->keys().publish(region.get());
    if (region->registration) nics_reach_gpu_ = true;
    Exposed made{chunk.offset, region, key, {}, decltype(made.shortcuts)(fences_told_.size())};
    table_.set(chunk, &chunks_.emplace(chunk.offset, std::move(made)).first->second);
    job_.world().sync();
}

void RemoteHeaps::remove(const Chunk& chunk) {
    table_.set(chunk, nullptr);
    Exposed gone = std::move(chunks_.extract(chunk.offset).mapped());
    gone.theirs.clear();
    job_.world().sync();
    job_.network()->keys().withdraw(gone.key);
}

rma::RemoteRegion& RemoteHeaps::fetch_key(Exposed& chunk, int pe) {
    std::shared_ptr<rma::RemoteRegion> region = job_.network()->keys().fetch(pe, chunk.key);
    const std::scoped_lock lock(mutex_);
    std::atomic<rma::RemoteRegion*>& shortcut = chunk.shortcuts[static_cast<std::size_t>(pe)];
    if (shortcut == nullptr) shortcut = chunk.theirs.emplace_back(std::move(region)).get();
    return *shortcut;
}

void RemoteHeaps::fence() {
    channel_.fence();
    ++fences_;
}

// The target's Mover stores a run of values all at once. Any atomic ends a run.
void RemoteHeaps::tell_of_fence(int pe, rma::RemoteRegion& region) {
    const std::uint64_t fences = fences_;
    channel_.submit(region, rma::Record::update(0, {AtomicOp::load, sizeof(std::uint64_t)}, false),
                    nullptr);
    fences_told_[static_cast<std::size_t>(pe)] = fences;
}

rma::Work RemoteHeaps::work_for(Remote remote, bool write, Local local, std::size_t bytes) const {
    rma::Work work = rma::Work::transfer(remote.region, write,
                                         rma::Layout(Piece{local.address, remote.offset, bytes}));
    if (local.on_gpu) work.staging = &heap_.staging();
    return work;
}

bool RemoteHeaps::goes_in_batch(const Place& to, Local from, std::size_t bytes) {
    const rma::RemoteRegion& theirs = find(to, bytes).region;
    const bool nics_reach_both = from.on_gpu && nics_reach_gpu_ && !theirs.key().rails.empty() &&
                                 heap_.contains(from.address, bytes);
    return !nics_reach_both && theirs.batches(bytes);
}

rma::Ticket RemoteHeaps::put(const Place& to, Local from, std::size_t bytes,
                             const std::optional<Signal>& signal) {
    const Remote remote = find_after_fence(to, bytes);
    const Place word{nullptr, to.pe, signal ? signal->offset : 0};
    if (!goes_in_batch(to, from, bytes)) {
        rma::Work work = work_for(remote, true, from, bytes);
        if (signal) {
            const Remote flag = find(word, signal->atomic.width);
            work.update = {&flag.region, flag.offset, signal->atomic};
        }
        return channel_.submit(std::move(work));
    }
    // In a batch, the signal need not wait for the data to be confirmed.
    const rma::Buffer copy(from.on_gpu ? bytes : 0);
    if (from.on_gpu)
        heap_.staging().read(copy.data(), static_cast<std::byte*>(from.address), bytes);
    channel_.submit(
        remote.region,
        rma::Record::put(remote.offset, from.on_gpu ? copy.data() : from.address, bytes), nullptr);
    if (signal) update(word, signal->atomic, nullptr);
    return {};
}

rma::Ticket RemoteHeaps::get(Local to, const Place& from, std::size_t bytes) {
    return channel_.submit(work_for(find(from, bytes), false, to, bytes));
}

void RemoteHeaps::expose_to_kernels() const {
    if (!nics_reach_gpu_) return;
    const gpu::Gpu::Current current(heap_.gpu());
    heap_.gpu().flush_rdma_writes();
}

}  // namespace farside::nvshmem
