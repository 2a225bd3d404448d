// How the signal or notice of an RDMA put leaves without waiting for its data to arrive.
//
// The last writes carry immediate data, which the target counts. Once those are posted and the
// others have arrived, the signal leaves with the count to wait for. If anything goes wrong, it is
// taken back, and sent in the usual way after the data.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {
namespace {

// What 400 Gbit/s moves in two long round trips. Counting costs the target's CPU, so it is no more.
constexpr std::size_t tail_bytes = 4 * MiB;

}  // namespace

bool Connection::can_signal_early(const Request& root) const {
    const Work& work = root.work;
    if (work.update) return work.update->old == nullptr;
    return work.notice && Record::longest + sizeof work.notice->label + work.notice->text.size() <=
                              peer_->batch_room();
}

// For the next transfer.
bool Connection::is_in_tail(const Request& request) {
    return request.early.connection != nullptr &&
           request.work.layout.estimate_rest() + request.early.bytes_after <=
               tail_bytes + LaneLoad::largest_stripe;
}

// 0 if it is not to be counted.
std::uint8_t Connection::counter_for(const Part& transfer) {
    const RailInfo& rail = *transfer.lane->rail;
    if (!transfer.in_tail || !rail.pins || !rail.takes_immediates) return 0;
    Request& root = transfer.request->root();
    if (root.early.counter == 0) root.early.counter = counters_.take(root);
    return counters_.is_sound(root.early.counter) ? root.early.counter : 0;
}

void Connection::review(Request& request) {
    Request::Early& early = request.early;
    if (early.is_ready || request.work.region == nullptr ||
        request.state != Request::State::issued || request.has_failed() ||
        request.parts != early.counted) {
        return;
    }
    early.is_ready = true;
    Request::Early& root = request.root().early;
    if (--root.unready != 0 || root.counter == 0) return;
    counters_.make_due(root.counter);
    activate();
}

void Connection::send_early_signals() {
    while (counters_.any_due() && window_.has_room()) {
        const std::uint8_t counter = counters_.take_due();
        Request& root = *counters_[counter].owner;
        Lane& lane = *counters_[counter].lane;
        if (!counters_.is_sound(counter) || root.has_failed() || !lane.is_up() ||
            !root.signal_binding->status.ok()) {
            continue;
        }
        Part& part = new_part(Part::Type::signal, &root, root.signal_binding);
        part.counter = counter;
        part.taken_back = false;
        part.batch.reset(peer_->batch_room(), worker_.pool);
        if (root.work.update) {
            const WordUpdate& update = *root.work.update;
            part.batch.try_add(update.region->key().region, update.record(), nullptr);
        } else if (Notice* const notice = root.work.notice ? &*root.work.notice : nullptr) {
            try_add_fragment(part.batch, *notice, notice->text.size());
            notice->label.offset = 0;  // in case it is taken back
        }
        root.early.signal = &part;
        send(part, lane, true);
    }
}

// One that has to be repeated is taken back instead, since its count may be what was lost.
ByteView Connection::payload_of_signal(const Part& part) {
    if (part.has_left || part.taken_back) return {};
    Blob& scratch = worker_.links.scratch;
    encode(Count{part.counter, counters_[part.counter].total}, scratch);
    append(scratch, part.batch.records().data(), part.batch.records().size());
    return scratch;
}

// A target that has seen the signal may have reused the memory, so no write may follow that.
Connection::Step Connection::hold_back_retry(Request& root) {
    if (root.early.has_signalled) return Step::issued;
    Part& signal = *root.early.signal;
    if (!std::exchange(signal.taken_back, true) && signal.state == Part::State::loose)
        send_again(signal);
    return Step::blocked;
}

void Connection::end_signal(Part& part, bool applied) {
    Request& root = *part.request;
    root.early.signal = nullptr;
    root.early.has_signalled = applied;
    if (applied) let_go(*std::exchange(root.signal_binding, nullptr));
}

}  // namespace farside::rma
