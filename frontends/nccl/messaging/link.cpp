#include "nccl/messaging/link.hpp"

namespace farside::nccl {

Link::Link(rma::Engine& engine, const Address& address, std::string name,
           const rma::Preference& preference)
    : engine_(engine),
      peer_(engine.add_peer(address.pack(), std::move(name), preference)),
      door_(engine.door_of(*peer_)),
      messages_(new_stream()),
      longest_bundle_(rma::Batch::longest_piece(door_->batch_room())) {}

void Link::send_in_two(std::size_t last_message) {
    if (last_message > longest_message()) {
        throw Error(Fault::no_resources,
                    "an address or key of {} bytes is too long for a message to {}; name fewer "
                    "rails in FARSIDE_RAILS",
                    last_message, name());
    }
    const ByteView last = outbox_.view().subspan(queued_);
    send_outbox();
    messages_->post_message(*door_, 0, last, true);
    outbox_.truncate(0);
}

void Link::send_outbox() {
    const ByteView bundle = outbox_.view().first(queued_.load(std::memory_order_relaxed));
    messages_->post_message(*door_, 0, bundle, true);
    queued_.store(0, std::memory_order_relaxed);
}

void Link::try_push() {
    if (!has_queued()) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && messages_->has_room()) send_outbox();
}

}  // namespace farside::nccl
