#include "job/channel.hpp"

#include "base/error.hpp"
#include "job/heap_keys.hpp"
#include "job/network.hpp"
#include "job/waiter.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

// A program that never flushes must not queue without end.
constexpr std::uint64_t most_backlog = 256;

rma::Work work_on(rma::RemoteRegion& region, bool write, rma::Layout layout) {
    return {&region, write, std::move(layout), std::nullopt};
}

}  // namespace

Channel::Channel(Network* network)
    : network_(network), stream_(network == nullptr ? nullptr : std::make_shared<rma::Stream>()) {}

// A PE that is finalizing still serves us. Only one whose process has gone does not.
template <typename Done>
void Channel::wait(Done done) const {
    Waiter& waiter = network_->waiter();
    waiter.wait([&] { return done() || has_failed(); }, [&](int pe) { return waiter.is_gone(pe); });
    check();
}

void Channel::make_room() const {
    if (stream_->backlog() > most_backlog)
        wait([&] { return stream_->backlog() <= most_backlog / 2; });
    check();
}

[[gnu::always_inline]] inline void Channel::submit(rma::RemoteRegion& region,
                                                   const rma::Record& record, void* result) {
    make_room();
    network_->engine().submit(*stream_, region, record, result);
}

std::shared_ptr<rma::Operation> Channel::submit(rma::Work work) {
    make_room();
    // Never null, since the network maps nothing.
    return network_->engine().submit(*stream_, std::move(work));
}

void Channel::wait_for_buffer(const rma::Operation& operation, bool only_reads_it) const {
    push();
    wait([&] { return only_reads_it ? operation.source_is_free.load() : operation.done.load(); });
}

void Channel::transfer(const Place& remote, bool write, const void* local, std::size_t bytes,
                       Blocking blocking, const Signal* signal) {
    rma::RemoteRegion& segment = network_->segment(remote.pe, remote.address.segment);
    // A put's data is copied, so it never waits.
    if (signal == nullptr && bytes != 0 && (write || blocking == Blocking::no) &&
        rma::Batch::suits(bytes, segment.batch_room())) {
        const std::size_t offset = remote.address.offset;
        submit(segment,
               write ? rma::Record::put(offset, local, bytes) : rma::Record::get(offset, bytes),
               const_cast<void*>(local));
        return;
    }
    transfer_in_parts(remote, write, local, bytes, blocking, signal);
}

// Not inlined, so that the short path above does not pay for its frame.
[[gnu::noinline]] void Channel::transfer_in_parts(const Place& remote, bool write,
                                                  const void* local, std::size_t bytes,
                                                  Blocking blocking, const Signal* signal) {
    rma::RemoteRegion& segment = network_->segment(remote.pe, remote.address.segment);
    const bool by_chunks =
        remote.address.segment == SymmetricMemory::heap_segment && bytes >= largest_message;
    auto* const start = static_cast<std::byte*>(const_cast<void*>(local));
    std::vector<std::shared_ptr<rma::Operation>> parts;
    for (std::size_t done = 0; done < bytes || (signal != nullptr && parts.empty());) {
        const std::size_t offset = remote.address.offset + done;
        HeapKeys::Stretch stretch{nullptr, 0, bytes - done};
        if (by_chunks) stretch = network_->heap_keys().find(remote.pe, offset, bytes - done);
        const Piece piece{start + done, stretch.region ? stretch.offset : offset, stretch.bytes};
        rma::Work work =
            work_on(stretch.region ? *stretch.region : segment, write, rma::Layout(piece));
        done += stretch.bytes;
        if (signal != nullptr && done == bytes) {
            if (!parts.empty()) fence();
            work.update = {&network_->segment(remote.pe, signal->word.address.segment),
                           signal->word.address.offset, signal->atomic, nullptr};
        }
        parts.push_back(submit(std::move(work)));
    }
    if (blocking == Blocking::no) return;
    for (const auto& part : parts) wait_for_buffer(*part, write);
}

void Channel::transfer(const Place& remote, bool write, const void* local, const Strides& strides,
                       Blocking blocking) {
    const auto block = static_cast<std::ptrdiff_t>(strides.block_bytes);
    if (strides.blocks == 1 || (strides.to == block && strides.from == block)) {
        transfer(remote, write, local, strides.blocks * strides.block_bytes, blocking, nullptr);
        return;
    }
    const rma::Layout layout({const_cast<void*>(local), remote.address.offset, strides.block_bytes},
                             strides.blocks, write ? strides.from : strides.to,
                             write ? strides.to : strides.from);
    const auto operation =
        submit(work_on(network_->segment(remote.pe, remote.address.segment), write, layout));
    if (blocking == Blocking::yes) wait_for_buffer(*operation, write);
}

void Channel::get(os::Bytes to, rma::RemoteRegion& from, std::size_t offset) {
    wait_for_buffer(*submit(rma::Work::get(from, rma::Layout(Piece{to.data(), offset, to.size()}))),
                    false);
}

void Channel::update(const Place& word, const Atomic& atomic, void* old, Blocking blocking) {
    rma::RemoteRegion& segment = network_->segment(word.pe, word.address.segment);
    if (blocking == Blocking::yes) {
        wait_for_buffer(*submit(rma::Work::atomic({&segment, word.address.offset, atomic, old})),
                        false);
        return;
    }
    // Here, so that the error names this routine and not a later one.
    segment.key().check(word.address.offset, atomic);
    submit(segment, rma::Record::update(word.address.offset, atomic, old != nullptr), old);
}

void Channel::push() const { network_->engine().mark(*stream_); }

void Channel::fence() {
    shm::fence();
    if (stream_) network_->engine().fence(*stream_);
}

void Channel::flush_stream() const {
    wait([this, mark = network_->engine().mark(*stream_)] { return stream_->has_finished(mark); });
}

bool Channel::idle() const { return !stream_->has_open_batches() && stream_->backlog() == 0; }

bool Channel::has_failed() const { return stream_->has_failed(); }

// The failure stays in the stream, so that every thread that waits on it learns of it.
void Channel::check() const {
    if (!has_failed()) return;
    network_->waiter().allow_for_verdict();
    throw Error(network_->engine().failure_of(*stream_));
}

}  // namespace farside::job
