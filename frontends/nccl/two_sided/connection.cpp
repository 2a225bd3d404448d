#include "nccl/two_sided/connection.hpp"

#include <fmt/format.h>

namespace farside::nccl {
namespace {

constexpr Clock::duration between_checks = 10ms;

}  // namespace

Connection::Connection(Network& network, std::unique_ptr<Box> box, const RailSet& device,
                       const Party& peer)
    : network_(network),
      box_(std::move(box)),
      device_(device),
      link_(network.link(device, peer)),
      peers_box_(peer.box) {}

// Other calls go on meanwhile, since pinning can take long.
const LocalRegion& Connection::register_memory(os::Bytes range, RegionOptions options) {
    options.rights = rights();
    const std::shared_ptr<const LocalRegion> region = engine().expose(
        [&](Registrar& registrar) { return registrar.register_lasting(range, options, device_); });
    const auto lock = hold();
    on_registered(*region);
    return *(regions_[region.get()] = region);
}

void Connection::deregister(const void* memory) {
    std::shared_ptr<const LocalRegion> region;  // it waits for the peer, so it outlasts the lock
    const auto lock = hold();
    let_go(region_of(memory, {}));
    latest_region_ = nullptr;
    region = std::move(regions_.extract(memory).mapped());
}

const LocalRegion* Connection::region_of(const void* memory, os::Bytes buffer) const {
    if (memory == nullptr && buffer.empty()) return nullptr;
    if (memory != latest_region_ || memory == nullptr) {
        const auto found = regions_.find(memory);
        if (found == regions_.end())
            throw Error("that memory is not registered with this connection; call regMr first");
        latest_region_ = found->second.get();
    }
    const LocalRegion& region = *latest_region_;
    if (!buffer.empty() && !os::contains(region.range, buffer)) {
        throw Error("the buffer at {} is not within the {} bytes at {} that were registered",
                    fmt::ptr(buffer.data()), region.range.size(), fmt::ptr(region.range.data()));
    }
    return &region;
}

bool Connection::test(Request& request, int* sizes) {
    const auto lock = hold();
    read_messages();
    if (!try_finish(request, sizes)) {
        make_progress();
        if (!try_finish(request, sizes)) {
            if (has_failed() && needs_peer(request)) throw Error(failure_);
            return false;
        }
    }
    request.owner = nullptr;
    return true;
}

void Connection::empty_box() {
    while (const std::optional<ByteView> text = box_->take()) {
        try {
            const Message message = decode(*text);
            const auto* const closed = std::get_if<Closed>(&message);
            if (closed == nullptr) {
                on_message(message);
                continue;
            }
            peer_has_closed_ = true;
            fail(closed->too_large
                     ? Status{Fault::out_of_range,
                              link_->name() + " found a send larger than its receive; check that "
                                              "all ranks pass the same counts and types"}
                     : Status{Fault::unreachable, link_->name() + " has closed the connection"});
        } catch (const Error& error) {
            fail(error.status());
        }
    }
}

void Connection::make_progress() {
    const Clock::time_point now = Clock::now();
    link_->push();
    link_->messages().poll(true, now);
    // What a peer said before it was lost still counts, so its messages are read afterwards.
    Status peer;
    if (now >= next_check_) {
        next_check_ = now + between_checks;
        peer = link_->status();
    }
    read_messages();
    if (!peer.ok()) fail(peer);
}

void Connection::throw_if_failed() const {
    if (has_failed()) throw Error(failure_);
}

void Connection::fail(const Status& cause) {
    if (has_failed()) return;
    failure_ = cause;
    network_.dispatcher().turn_away(peers_box_);  // in case our Answer has not reached it
    say_goodbye();
}

void Connection::fail_as_too_large(std::size_t sent, std::size_t room) {
    fail({Fault::out_of_range,
          fmt::format("a send of {} bytes is larger than its receive of {}, on the connection with "
                      "{}; check that all ranks pass the same counts and types",
                      sent, room, link_->name())});
}

void Connection::say_goodbye() {
    if (!peer_has_closed_ && !std::exchange(said_goodbye_, true))
        send(Closed{failure_.fault == Fault::out_of_range});
}

void Connection::close() {
    const auto lock = hold();
    read_messages();
    let_go(nullptr);
    say_goodbye();
    link_->push();
    const std::uint64_t mark = link_->messages().begin_flush();
    const auto delivered = [&] {
        read_messages();
        return peer_has_closed_ || link_->messages().has_finished(mark);
    };
    engine().wait(delivered, Clock::now() + network_.timeout());
    // Now, since transfers may use them until they are gone.
    latest_region_ = nullptr;
    regions_.clear();
}

}  // namespace farside::nccl
