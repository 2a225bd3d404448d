#include "rma/remote_region.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside::rma {
namespace {

bool shares_our_memory(Peer& peer) {
    return std::ranges::any_of(peer.lanes(), [](const Lane& lane) {
        return lane.pair.affinity == Affinity::shared_memory;
    });
}

}  // namespace

RemoteRegion::RemoteRegion(std::shared_ptr<Peer> peer, ByteView packed_key)
    : peer_(std::move(peer)), key_(Key::unpack(packed_key)), loan_(os::random_number()) {
    if (key_.engine != peer_->address().engine) {
        throw Error("the key is not from {}; unpack it with its owner's current address",
                    peer_->name());
    }
    const ByteView checksum = Envelope::checksum_in(packed_key);
    key_checksum_.assign(checksum.begin(), checksum.end());
    std::erase_if(key_.rails, [&](const Key::OnRail& theirs) {
        return std::ranges::none_of(
            peer_->lanes(), [&](const Lane& lane) { return lane.pair.theirs == theirs.rail; });
    });
    if (key_.backing != Backing::device && !shares_our_memory(*peer_))
        batch_room_ = peer_->batch_room();
    peer_->regions[loan_] = this;
}

RemoteRegion::~RemoteRegion() {  // NOLINT(*-exception-escape): only if out of memory
    give_back();
    peer_->regions.erase(loan_);
}

bool RemoteRegion::worth_mapping() const {
    return key_.backing == Backing::mappable && shares_our_memory(*peer_);
}

const Route& RemoteRegion::route(const Route::Origin& origin) {
    if (route_epoch_ != peer_->epoch() || route_device_.owner_before(origin.device) ||
        origin.device.owner_before(route_device_)) {
        route_epoch_ = peer_->epoch();
        route_device_ = origin.device;
        route_ = Route::find(*peer_, key_, origin);
    }
    return route_;
}

void RemoteRegion::on_loan_asked() {
    owes_loan_ = borrowing_ = true;
    asked_at_ = Clock::now();
}

void RemoteRegion::on_loan_granted(std::chrono::milliseconds term, const os::Fd& file) {
    borrowing_ = false;
    if (!status_.ok()) return;  // the recall came first
    // From the question, since the answer may have been long on its way.
    loan_ends_ = asked_at_ + term;
    if (!file || view_) return;
    view_ = os::Mapping::try_view(file.get(), align_up(key_.size, os::page_size()),
                                  allows(key_.rights, Rights::write));
    mapped_.store(view_.data(), std::memory_order_release);
}

void RemoteRegion::on_transfer_ended() {
    if (--transfers_ == 0 && !status_.ok()) give_back();
}

void RemoteRegion::fail(Status cause) {
    if (status_.ok()) status_ = std::move(cause);
    mapped_ = nullptr;
    if (transfers_ == 0) give_back();
}

void RemoteRegion::give_back() {
    if (std::exchange(owes_loan_, false)) peer_->mention(GiveBack{key_.region, loan_});
}

Status refusal_by(const Peer& peer, Fault fault) {
    if (fault == Fault::revoked) {
        return {fault, peer.name() + " has destroyed that region; get a new key from it"};
    }
    if (fault == Fault::unreachable)
        return {fault, peer.name() + " waits for a process that stopped within an accumulate"};
    if (fault == Fault::no_resources)
        return {fault, peer.name() + " cannot copy its GPU's memory; has a kernel of its failed?"};
    return {fault, peer.name() + " refuses what the key allows, so the key has been altered"};
}

}  // namespace farside::rma
