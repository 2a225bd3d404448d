#pragma once

#include "os/fd.hpp"
#include "os/memory/mapping.hpp"
#include "rma/peer.hpp"

namespace farside::rma {

struct Binding;

// A peer's region, from its unpacked key. Any thread may use it.
class RemoteRegion : public std::enable_shared_from_this<RemoteRegion> {
  public:
    // Throws unless the key is whole, and that peer's.
    RemoteRegion(std::shared_ptr<Peer> peer, ByteView packed_key);
    // See Engine::open_door.
    static Key key_of_door(std::uint64_t engine);

    // It has only the rails that a lane reaches.
    const Key& key() const { return key_; }
    ByteView key_checksum() const { return key_checksum_; }
    Peer& peer() const { return *peer_; }
    // Null unless it is mapped here, and still valid.
    std::byte* mapped() const { return mapped_.load(std::memory_order_acquire); }
    std::size_t batch_room() const { return batch_room_; }
    // Whether an operation of that size goes in a batch. None of 0 bytes does, nor any on this
    // host.
    bool batches(std::size_t bytes) const { return bytes - 1 < longest_batched_; }
    bool worth_mapping() const {
        return key_.backing == Backing::mappable && peer_->shares_our_memory();
    }

    // Only for the peer's home worker.
    void map(int file);
    // The pages stay, for those who are still copying.
    void stop_using_mapping() { mapped_ = nullptr; }
    // Removes those that no lane reaches.
    void keep_reachable(std::vector<Key::OnRail>& rails) const;

    std::vector<Binding*> bindings;  // by worker, and each under that one's lock

  private:
    std::shared_ptr<Peer> peer_;
    Key key_;
    Blob key_checksum_;
    std::size_t batch_room_ = 0;
    std::size_t longest_batched_ = 0;
    os::Mapping view_;
    std::atomic<std::byte*> mapped_ = nullptr;
};

}  // namespace farside::rma
