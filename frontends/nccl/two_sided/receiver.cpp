#include "nccl/two_sided/receiver.hpp"

#include <algorithm>

namespace farside::nccl {

Receiver::Receiver(Network& network, const RailSet& device, const Call& call)
    : Connection(network, std::make_unique<Box>(network.dispatcher().inbox()), device, call),
      device_(device),
      words_region_(engine().expose([&](Registrar& registrar) {
          return registrar.leave_unregistered(std::as_writable_bytes(std::span(words_)),
                                              Rights::write);
      })) {
    Blob storage;
    send(Answer{network.party(box(), device, storage), words_region_->packed_key});
}

void Receiver::on_registered(const LocalRegion& region) {
    queue(Registered{region.packed_key});
    if (region.key.backing != Backing::device) return;
    if (!loopback_) loopback_ = std::make_unique<Loopback>(network(), device_);
    loopback_->add(region);
}

void Receiver::let_go(const LocalRegion* region) {
    for (Receive& receive : receives_.all()) {
        for (Slot& slot : receive.slots) {
            if (region != nullptr && slot.region != region) continue;
            slot.region = nullptr;
            slot.deregistered = true;
        }
    }
    if (loopback_) loopback_->remove(region);
    if (region != nullptr && !has_failed()) queue(Deregistered{region->key.region});
}

// NCCL may give a size that runs past the registered memory, knowing that less will come.
Receiver::Slot Receiver::describe(const Wanted& wanted) const {
    const os::Bytes buffer = wanted.buffer;
    const LocalRegion* const region =
        region_of(wanted.memory, buffer.first(std::min<std::size_t>(buffer.size(), 1)));
    const std::size_t room = buffer.empty() ? 0 : os::end_of(region->range) - os::start_of(buffer);
    return {buffer.first(std::min({buffer.size(), room, largest_send})), wanted.tag, region};
}

Request* Receiver::start(std::span<const Wanted> group) {
    const auto lock = hold();
    Receive* const request = receives_.find_free();
    if (request == nullptr) {
        make_progress();
        throw_if_failed();
        return nullptr;
    }
    for (std::size_t i = 0; i < group.size(); ++i) request->slots.at(i) = describe(group[i]);
    request->count = group.size();
    request->owner = this;
    const auto index = static_cast<std::size_t>(request - receives_.all().data());
    for (std::size_t i = 0; i < group.size(); ++i) {
        request->slots.at(i).word = static_cast<std::uint16_t>((index * most_grouped) + i);
        offer(request->slots.at(i));
    }
    return request;
}

void Receiver::offer(Slot& slot) {
    slot.offer = offers_made_++;
    word_of(slot).store(0, std::memory_order_release);
    if (!has_failed()) {
        queue(Offer{slot.tag, static_cast<std::uint32_t>(slot.buffer.size()),
                    slot.region == nullptr ? 0 : slot.region->key.region, slot.offset(),
                    slot.word});
    }
    const auto early = std::ranges::find(early_, slot.tag, &Parcel::tag);
    if (early == early_.end()) {
        open_.push_back(&slot);
        return;
    }
    place(slot, early->data.view());
    early_.erase(early);
}

void Receiver::on_message(const Message& message) {
    const auto* const eager = std::get_if<Eager>(&message);
    if (eager == nullptr) return;
    const auto slot = std::ranges::find_if(open_, [&](const Slot* each) {
        return each->offer >= eager->first_offer && each->tag == eager->tag;
    });
    if (eager->data.size() > Eager::longest ||
        (slot == open_.end() && early_.size() == Eager::most_early))
        throw Error(Fault::malformed, "{} sends more than it may", link().name());
    if (slot == open_.end()) {
        early_.push_back({eager->tag, rma::Buffer::copy_of(eager->data)});
        return;
    }
    place(**slot, eager->data);
    open_.erase(slot);
}

void Receiver::place(Slot& slot, ByteView data) {
    if (data.size() > slot.buffer.size()) {
        fail_as_too_large(data.size(), slot.buffer.size());
    } else if (slot.on_gpu() && !data.empty()) {
        for_gpu_.emplace_back(&slot, rma::Buffer::copy_of(data));
    } else if (!slot.deregistered) {
        std::copy_n(data.data(), data.size(), slot.buffer.data());
        word_of(slot).store(data.size() + 1, std::memory_order_release);
    }
}

void Receiver::stage() {
    for (; !for_gpu_.empty(); for_gpu_.pop_front(), staging_mark_.reset()) {
        const auto& [slot, data] = for_gpu_.front();
        if (slot->deregistered) continue;
        if (!staging_mark_)
            staging_mark_ = loopback_->write(*slot->region, slot->offset(), data.view());
        if (!loopback_->has_finished(*staging_mark_)) return;
        word_of(*slot) = data.size() + 1;
    }
}

Request* Receiver::flush(std::span<const Wanted> group) {
    const auto lock = hold();
    for (const Wanted& wanted : group) {
        if (wanted.buffer.empty()) continue;
        const Slot slot = describe(wanted);
        if (!slot.on_gpu()) continue;
        Receive* const request = flushes_.find_free();
        if (request == nullptr)
            throw Error("{} flushes are under way already; test them first", abi::most_requests);
        request->mark = loopback_->flush(*slot.region, slot.offset());
        request->owner = this;
        return request;
    }
    return nullptr;
}

bool Receiver::try_finish(Request& request, int* sizes) {
    auto& receive = static_cast<Receive&>(request);
    if (receive.count == 0) return loopback_->has_finished(receive.mark);
    if (!for_gpu_.empty()) stage();
    const std::span<Slot> slots = std::span(receive.slots).first(receive.count);
    const auto unfilled =
        std::ranges::find(slots, 0, [&](const Slot& each) { return word_of(each).load(); });
    if (unfilled != slots.end()) {
        if (unfilled->deregistered) throw Error("the memory of this receive has been deregistered");
        return false;
    }
    for (std::size_t i = 0; i < slots.size(); ++i) {
        if (sizes != nullptr) sizes[i] = static_cast<int>(word_of(slots[i]) - 1);
        std::erase(open_, &slots[i]);
    }
    return true;
}

bool Receiver::needs_peer(Request& request) {
    auto& receive = static_cast<Receive&>(request);
    return std::ranges::any_of(std::span(receive.slots).first(receive.count), [&](Slot& slot) {
        const auto is_for_it = [&](const auto& parcel) { return parcel.first == &slot; };
        return word_of(slot) == 0 && std::ranges::none_of(for_gpu_, is_for_it);
    });
}

}  // namespace farside::nccl
