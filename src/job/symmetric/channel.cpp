#include "job/symmetric/channel.hpp"

#include "base/error.hpp"
#include "job/health/waiter.hpp"
#include "job/symmetric/heap_keys.hpp"

namespace farside::job {
namespace {

// A program that never flushes must not queue without end.
constexpr std::uint64_t most_backlog = 256;

}  // namespace

Channel::Channel(Network* network)
    : network_(network),
      stream_(network == nullptr ? nullptr
                                 : network->engine().new_stream(rma::Fencing::each_peer)) {}

// A PE that is finalizing still serves us. Only one whose process has gone does not.
template <typename Done>
void Channel::wait(Done done) const {
    Waiter& waiter = network_->waiter();
    waiter.wait([&] { return done() || has_failed(); }, [&](int pe) { return waiter.is_gone(pe); },
                stream_.get());
    check();
}

void Channel::make_room() const {
    if (stream_->backlog() > most_backlog)
        wait([&] { return stream_->backlog() <= most_backlog / 2; });
    check();
}

rma::Ticket Channel::start_batch(rma::RemoteRegion& region, const rma::Record& record, void* result,
                                 bool urgent) {
    make_room();
    return stream_->start_batch(region, record, result, urgent);
}

rma::Ticket Channel::submit(rma::Work work) {
    make_room();
    return stream_->submit(std::move(work));
}

void Channel::wait_for_buffer(rma::Ticket operation, bool only_reads_it) const {
    const auto ended = [&] {
        return only_reads_it ? operation.source_is_free() : operation.done();
    };
    if (!ended()) stream_->begin_flush(operation);
    wait(ended);
}

void Channel::transfer(const Place& remote, bool write, const void* local, std::size_t bytes,
                       Blocking blocking, const Signal* signal) {
    rma::RemoteRegion& segment = segment_of(remote);
    const bool by_chunks =
        remote.address.segment == SymmetricMemory::heap_segment && bytes >= usual_message;
    auto* const start = static_cast<std::byte*>(const_cast<void*>(local));
    std::vector<rma::Ticket> parts;
    for (std::size_t done = 0; done < bytes || (signal != nullptr && parts.empty());) {
        const std::size_t offset = remote.address.offset + done;
        HeapKeys::Stretch stretch{nullptr, 0, bytes - done};
        if (by_chunks) stretch = network_->heap_keys().find(remote.pe, offset, bytes - done);
        const Piece piece{start + done, stretch.region ? stretch.offset : offset, stretch.bytes};
        rma::Work work = rma::Work::transfer(stretch.region ? *stretch.region : segment, write,
                                             rma::Layout(piece));
        done += stretch.bytes;
        if (signal != nullptr && done == bytes) {
            if (!parts.empty()) fence();
            work.update = {&segment_of(signal->word), signal->word.address.offset, signal->atomic,
                           nullptr};
        }
        parts.push_back(submit(std::move(work)));
    }
    if (blocking == Blocking::no) return;
    for (const rma::Ticket part : parts) wait_for_buffer(part, write);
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
    const auto operation = submit(rma::Work::transfer(segment_of(remote), write, layout));
    if (blocking == Blocking::yes) wait_for_buffer(operation, write);
}

void Channel::get(os::Bytes to, rma::RemoteRegion& from, std::size_t offset) {
    wait_for_buffer(submit(rma::Work::get(from, rma::Layout(Piece{to.data(), offset, to.size()}))),
                    false);
}

void Channel::submit_and_wait(rma::RemoteRegion& region, const rma::Record& record, void* result) {
    make_room();
    wait_for_buffer(stream_->batch(region, record, result, true), false);
}

void Channel::post_message(int pe, std::uint64_t box, ByteView text, bool urgent) {
    make_room();
    stream_->post_message(network_->segment(pe, SymmetricMemory::heap_segment), box, text, urgent);
}

void Channel::push() const { stream_->push(); }

std::uint64_t Channel::begin_flush() const { return stream_->begin_flush(); }

void Channel::set_session(bool open) {
    if (stream_ && stream_->set_session(open) && !open) push();
}

void Channel::fence() {
    cpu::fence();
    if (stream_) stream_->fence();
}

void Channel::flush_stream() const {
    wait([this, mark = begin_flush()] { return has_finished(mark); });
}

bool Channel::idle() const { return stream_->idle(); }

bool Channel::has_failed() const { return stream_->has_failed(); }

// The failure stays in the stream, so that every thread that waits on it learns of it.
void Channel::check() const {
    if (!has_failed()) return;
    network_->waiter().allow_for_abort_status();
    throw Error(stream_->failure());
}

}  // namespace farside::job
