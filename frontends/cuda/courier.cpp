#include "cuda/courier.hpp"

#include <algorithm>

namespace farside::nvshmem {

Courier::Courier(job::Job& job, const Heap& heap)
    : job_(job),
      heap_(heap),
      region_(engine().expose([&](Registrar& registrar) {
          return registrar.register_staged(
              heap.whole(), {Rights::read_write, MemoryType::cuda, heap.gpu().number()});
      })),
      notice_(static_cast<Notice*>(job.heap().allocate(sizeof(Notice)))),
      channel_(job.new_channel()),
      shortcuts_(static_cast<std::size_t>(job.pes())) {
    if (notice_ == nullptr || region_->packed_key.size() > notice_->key.size())
        throw Error(Fault::no_resources,
                    "there is no room for the heap's key; name fewer FARSIDE_RAILS");
    notice_->key_bytes = region_->packed_key.size();
    std::ranges::copy(region_->packed_key, notice_->key.begin());
    job.world().sync();
}

rma::RemoteRegion& Courier::fetch_key(int pe) {
    const job::SymmetricMemory& memory = job_.memory();
    const auto theirs = std::make_unique<Notice>();
    job_.new_channel().get(theirs.get(),
                           memory.on(pe, memory.locate(notice_, sizeof(Notice), job::Access::read)),
                           sizeof(Notice), job::Blocking::yes);
    const ByteView key =
        ByteView(theirs->key).first(std::min(theirs->key_bytes, theirs->key.size()));
    const std::scoped_lock lock(mutex_);
    std::atomic<rma::RemoteRegion*>& shortcut = shortcuts_[static_cast<std::size_t>(pe)];
    if (shortcut == nullptr) shortcut = heaps_.emplace_back(job_.network()->unpack(pe, key)).get();
    return *shortcut;
}

rma::Work Courier::work_for(const Place& remote, bool write, Local local, std::size_t bytes) {
    rma::Work work = rma::Work::transfer(heap_of(remote.pe), write,
                                         rma::Layout(Piece{local.address, remote.offset, bytes}));
    if (local.on_gpu) work.staging = &heap_.staging();
    return work;
}

rma::Ticket Courier::put(const Place& to, Local from, std::size_t bytes,
                         const std::optional<Signal>& signal) {
    rma::RemoteRegion& theirs = heap_of(to.pe);
    const bool nics_reach_both =
        from.on_gpu && region_->registration && !theirs.key().rails.empty() &&
        os::contains(region_->range, {static_cast<std::byte*>(from.address), bytes});
    if (nics_reach_both || !theirs.batches(bytes)) {
        rma::Work work = work_for(to, true, from, bytes);
        if (signal) work.update = {&theirs, signal->offset, signal->atomic};
        return channel_.submit(std::move(work));
    }
    // In a batch, the signal need not wait for the data to be confirmed.
    const rma::Buffer copy(from.on_gpu ? bytes : 0);
    if (from.on_gpu)
        heap_.staging().read(copy.data(), static_cast<std::byte*>(from.address), bytes);
    channel_.submit(theirs,
                    rma::Record::put(to.offset, from.on_gpu ? copy.data() : from.address, bytes),
                    nullptr);
    if (signal) update({nullptr, to.pe, signal->offset}, signal->atomic, nullptr);
    return {};
}

rma::Ticket Courier::get(Local to, const Place& from, std::size_t bytes) {
    return channel_.submit(work_for(from, false, to, bytes));
}

void Courier::expose_to_kernels() const {
    if (region_->registration) Staging::Access(heap_.staging()).follow_nics();
}

}  // namespace farside::nvshmem
