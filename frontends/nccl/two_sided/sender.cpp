#include "nccl/two_sided/sender.hpp"

#include <algorithm>

namespace farside::nccl {

Sender::Sender(Network& network, std::unique_ptr<Box> box, const RailSet& device,
               const Answer& answer)
    : Connection(network, std::move(box), device, answer.receiver),
      longest_eager_(std::min(Eager::longest, link().longest_message() - Eager::overhead)),
      words_(link().unpack(answer.words)) {}

Request* Sender::start(os::Bytes data, int tag, const void* memory) {
    if (data.size() > largest_send)
        throw Error("a send of {} bytes is larger than the limit of {}", data.size(), largest_send);
    const auto lock = hold();
    const LocalRegion* const source = region_of(memory, data);
    Send* const request = sends_.find_free();
    if (request == nullptr) {
        make_progress();
        throw_if_failed();
        return nullptr;
    }
    *request = {{}, data.size(), false, source, {}};
    // An offer changes nothing for a short send to host memory, so those are read after it has
    // left.
    if (reaches_gpu_ || !is_short(*request) || early_.size() == Eager::most_early) read_messages();
    if (!try_start(*request, data, tag)) {
        make_progress();
        if (!try_start(*request, data, tag) && !has_failed()) return nullptr;
    }
    request->owner = this;
    return request;
}

bool Sender::try_start(Send& request, os::Bytes data, int tag) {
    if (has_failed()) return false;
    const auto found = std::ranges::find(offers_, tag, &OpenOffer::tag);
    if (found == offers_.end()) {
        if (!is_short(request) || early_.size() == Eager::most_early) return false;
        early_.push_back({tag, data.size()});
        send(Eager{offers_seen_, tag, data});
        return request.started = true;
    }

    const OpenOffer offer = *found;
    offers_.erase(found);
    if (data.size() > offer.bytes) {
        fail_as_too_large(data.size(), offer.bytes);
        return false;
    }
    const auto destination = destinations_.find(offer.region);
    if (!data.empty() && destination == destinations_.end()) {
        fail({Fault::revoked, link().name() + " has deregistered the buffer of a receive"});
        return false;
    }
    if (data.empty() ||
        (is_short(request) && destination->second->key().backing != Backing::device)) {
        send(Eager{offer.number, tag, data});
        return request.started = true;
    }
    rma::Work put =
        rma::Work::put(*destination->second, rma::Layout({data.data(), offer.offset, data.size()}));
    put.local_region = request.source;
    put.update = {words_.get(), offer.word * sizeof(std::uint64_t),
                  Atomic{AtomicOp::store, sizeof(std::uint64_t), data.size() + 1}};
    request.put = puts_->submit(std::move(put));
    return request.started = true;
}

void Sender::on_message(const Message& message) {
    if (const auto* offer = std::get_if<Offer>(&message)) {
        on_offer(*offer);
    } else if (const auto* registered = std::get_if<Registered>(&message)) {
        const std::shared_ptr<rma::RemoteRegion> region = link().unpack(registered->key);
        destinations_[region->key().region] = region;
        reaches_gpu_ = reaches_gpu_ || region->key().backing == Backing::device;
    } else if (const auto* deregistered = std::get_if<Deregistered>(&message)) {
        destinations_.erase(deregistered->region);
    }
}

void Sender::on_offer(const Offer& offer) {
    const std::uint64_t number = offers_seen_++;
    const auto early = std::ranges::find(early_, offer.tag, &Early::tag);
    if (early == early_.end()) {
        offers_.push_back({offer, number});
        return;
    }
    if (early->bytes > offer.bytes) fail_as_too_large(early->bytes, offer.bytes);
    early_.erase(early);
}

bool Sender::try_finish(Request& request, int* sizes) {
    Send& sent = static_cast<Send&>(request);
    if (!sent.started || !sent.put.source_is_free()) return false;
    if (std::exchange(sent.put, {})) {
        if (const Status failure = puts_->failure(); !failure.ok()) {
            fail(failure);
            return sent.started = false;
        }
    }
    if (sizes != nullptr) *sizes = static_cast<int>(sent.bytes);
    return true;
}

// A put ends, if only because its peer is lost.
void Sender::let_go(const LocalRegion* region) {
    const auto is_reading = [&](const Send& each) {
        return each.source == region && !each.put.source_is_free();
    };
    const std::uint64_t mark = puts_->begin_flush();
    const auto finished = [&] {
        return region == nullptr ? puts_->has_finished(mark)
                                 : std::ranges::none_of(sends_.all(), is_reading);
    };
    puts_->wait(finished, Clock::time_point::max());
}

}  // namespace farside::nccl
