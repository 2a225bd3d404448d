#include "rma/remote_region.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "rma/am/notice.hpp"
#include "rma/wire/batch.hpp"

namespace farside::rma {

RemoteRegion::RemoteRegion(std::shared_ptr<Peer> peer, ByteView packed_key)
    : bindings(peer->connections.size()), peer_(std::move(peer)), key_(Key::unpack(packed_key)) {
    if (key_.engine != peer_->address().engine) {
        throw Error("the key is not from {}; unpack it with its owner's current address",
                    peer_->name());
    }
    const ByteView checksum = Envelope::checksum_in(packed_key);
    key_checksum_.assign(checksum.begin(), checksum.end());
    keep_reachable(key_.rails);
    batch_room_ = peer_->batch_room();
    if (key_.backing == Backing::device || peer_->shares_our_memory()) return;
    longest_batched_ = Batch::too_long_to_share(batch_room_) - 1;
}

Key RemoteRegion::key_of_door(std::uint64_t engine) {
    Key key;
    key.engine = engine;
    key.region = Notice::door;
    key.rights = Rights::write;
    return key;
}

void RemoteRegion::keep_reachable(std::vector<Key::OnRail>& rails) const {
    std::erase_if(rails, [&](const Key::OnRail& theirs) {
        return theirs.rail >= most_rails || !peer_->reached()[theirs.rail];
    });
}

void RemoteRegion::map(int file) {
    if (view_) return;
    view_ = os::Mapping::try_view(file, align_up(key_.size, os::page_size()),
                                  allows(key_.rights, Rights::write));
    mapped_.store(view_.data(), std::memory_order_release);
}

}  // namespace farside::rma
