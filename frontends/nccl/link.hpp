#pragma once

#include <memory>
#include <string>

#include "nccl/letters.hpp"
#include "rma/engine.hpp"

namespace farside::nccl {

// The way from one of our devices to one of a peer's, which their connections share. The peer is
// lost if it stops answering. Any thread may use it.
class Link {
  public:
    Link(rma::Engine& engine, const Address& address, std::string name,
         const rma::Preference& preference);

    // The empty region that takes an engine's letters. Whoever knows the address can make its key.
    static Key door_of(std::uint64_t engine);

    rma::Engine& engine() const { return engine_; }
    const std::string& name() const { return peer_->name(); }
    Status status() const { return engine_.watch(*peer_); }
    std::shared_ptr<rma::RemoteRegion> unpack(ByteView key) const {
        return engine_.unpack(*peer_, key);
    }

    std::size_t longest_letter() const { return rma::Batch::longest_piece(door_->batch_room()); }
    // The letter waits for one that is sent, for a poll or a push, or else for some milliseconds.
    // So an offer usually costs no message of its own.
    void queue(std::uint64_t box, const Letter& letter) { post(box, letter, false); }
    void send(std::uint64_t box, const Letter& letter) { post(box, letter, true); }
    // On the worker of our device.
    std::shared_ptr<rma::Stream> new_stream() const { return engine_.new_stream_to(*peer_); }
    rma::Stream& letters() const { return *letters_; }

  private:
    void post(std::uint64_t box, const Letter& letter, bool urgent);

    rma::Engine& engine_;
    std::shared_ptr<rma::Peer> peer_;
    std::shared_ptr<rma::RemoteRegion> door_;
    std::shared_ptr<rma::Stream> letters_;
};

}  // namespace farside::nccl
