#pragma once

#include <memory>
#include <string>

#include "nccl/messaging/bundle.hpp"
#include "nccl/messaging/messages.hpp"
#include "rma/engine.hpp"

namespace farside::nccl {

// The way from one of our devices to one of a peer's, which their connections share. The peer is
// lost if it stops answering. Any thread may use it.
class Link {
  public:
    Link(rma::Engine& engine, const Address& address, std::string name,
         const rma::Preference& preference);

    rma::Engine& engine() const { return engine_; }
    const std::string& name() const { return peer_->name(); }
    Status status() const { return engine_.watch(*peer_); }
    std::shared_ptr<rma::RemoteRegion> unpack(ByteView key) const {
        return engine_.unpack(*peer_, key);
    }

    std::size_t longest_message() const { return longest_bundle_ - Addressed::overhead; }
    // The message waits for one that is sent, or for a push. So an offer usually costs no message
    // of its own.
    template <typename Kind>
    void queue(std::uint64_t box, const Kind& message) {
        const std::scoped_lock lock(mutex_);
        add(box, message);
    }
    template <typename Kind>
    void send(std::uint64_t box, const Kind& message) {
        const std::scoped_lock lock(mutex_);
        add(box, message);
        send_outbox();
    }
    void push() {
        if (!has_queued()) return;
        const std::scoped_lock lock(mutex_);
        send_outbox();
    }
    // The same, unless that might have to wait.
    void try_push();
    // On the worker of our device.
    std::shared_ptr<rma::Stream> new_stream() const { return engine_.new_stream_to(*peer_); }
    rma::Stream& messages() const { return *messages_; }

  private:
    bool has_queued() const { return queued_.load(std::memory_order_relaxed) != 0; }
    template <typename Kind>
    void add(std::uint64_t box, const Kind& message) {
        outbox_.truncate(queued_.load(std::memory_order_relaxed));  // in case the last one threw
        const std::size_t bytes =
            outbox_.add(box, [&](auto& encoder) { encoder(code_of<Kind>, message); });
        if (outbox_.view().size() > longest_bundle_) send_in_two(bytes);
        queued_.store(outbox_.view().size(), std::memory_order_relaxed);
    }
    void send_in_two(std::size_t last_message);
    void send_outbox();

    rma::Engine& engine_;
    std::shared_ptr<rma::Peer> peer_;
    std::shared_ptr<rma::RemoteRegion> door_;
    std::shared_ptr<rma::Stream> messages_;
    const std::size_t longest_bundle_;
    os::Mutex mutex_;
    Bundle outbox_;
    std::atomic<std::size_t> queued_ = 0;  // bytes of that
};

}  // namespace farside::nccl
