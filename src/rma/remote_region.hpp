#pragma once

#include <atomic>
#include <memory>

#include "memory/key.hpp"
#include "os/mapping.hpp"
#include "rma/peer.hpp"
#include "rma/route.hpp"

namespace farside::rma {

// A peer's region, from its unpacked key: the route to it, and our loan of it.
class RemoteRegion : public std::enable_shared_from_this<RemoteRegion> {
  public:
    // Throws unless the key is whole, and that peer's.
    RemoteRegion(std::shared_ptr<Peer> peer, ByteView packed_key);
    RemoteRegion(const RemoteRegion&) = delete;
    RemoteRegion& operator=(const RemoteRegion&) = delete;
    ~RemoteRegion();

    // These need no lock.
    const Key& key() const { return key_; }
    Peer& peer() const { return *peer_; }
    // Null unless it is mapped here, and still valid.
    std::byte* mapped() const { return mapped_.load(std::memory_order_acquire); }
    // 0 if small operations are not batched, as on this host.
    std::size_t batch_room() const { return batch_room_; }

    bool worth_mapping() const;
    const Route& route(const Route::Origin& origin);

    // Whether the target vouches for the key, so that transfers may start.
    bool on_loan() const { return Clock::now() < loan_ends_; }
    bool borrowing() const { return borrowing_; }
    void on_loan_asked();
    Borrow loan_request(Request request) const {
        return {request, key_.region, loan_, key_checksum_};
    }
    void on_loan_granted(std::chrono::milliseconds term, const os::Fd& file);
    void on_transfer_started() { ++transfers_; }
    void on_transfer_ended();

    // Once this is a failure, it stays one. The loan goes back when the last transfer has ended.
    const Status& status() const { return status_; }
    void fail(Status cause);

    bool cross_memory_forbidden = false;

  private:
    void give_back();

    std::shared_ptr<Peer> peer_;
    Key key_;
    Blob key_checksum_;
    std::size_t batch_room_ = 0;
    Status status_;
    os::Mapping view_;
    std::atomic<std::byte*> mapped_ = nullptr;

    Route route_;
    std::uint64_t route_epoch_ = 0;
    std::weak_ptr<const Registration> route_device_;  // that it starts from, if any

    std::uint64_t loan_;
    bool owes_loan_ = false;
    bool borrowing_ = false;
    Clock::time_point asked_at_;
    Clock::time_point loan_ends_;
    std::size_t transfers_ = 0;
};

// For a fault that a target reports.
Status refusal_by(const Peer& peer, Fault fault);

}  // namespace farside::rma
