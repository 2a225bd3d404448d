// How a connection sends notifications.

#include "rma/initiator/initiator.hpp"

namespace farside::rma {

Notice::Notice(Peer& its_peer, ByteView its_text) : peer(&its_peer) {
    if (its_text.size() > longest) {
        throw Error("a notification of {} bytes is too long; keep it within {}", its_text.size(),
                    format_bytes(longest));
    }
    text.assign(its_text.begin(), its_text.end());
    label.bytes = static_cast<std::uint32_t>(text.size());
}

Binding& Connection::use_door() {
    if (door_ == nullptr) {
        door_ = &bind(*std::make_shared<RemoteRegion>(
            peer_, RemoteRegion::key_of_door(peer_->address().engine).pack()));
    }
    ++door_->users;
    return *door_;
}

Connection::Step Connection::issue_notice(Request& request, Notice& notice, Lane& lane) {
    if (!window_.has_room()) return Step::blocked;
    Part& part = new_part(Part::Type::batch, &request, request.binding);
    part.batch.reset(peer_->batch_room(), worker_.pool);
    const std::size_t room = Batch::longest_piece(peer_->batch_room()) - sizeof notice.label;
    try_add_fragment(part.batch, notice, std::min(room, notice.rest().size()));
    send(part, lane, true);
    return notice.rest().empty() ? Step::issued : Step::partial;
}

bool Connection::try_add_fragment(Batch& batch, Notice& notice, std::size_t bytes) const {
    if (!batch.has_room_for(Record::longest + sizeof notice.label + bytes)) return false;
    Blob& fragment = worker_.links.scratch;
    encode(notice.label, fragment);
    append(fragment, notice.rest().data(), bytes);
    notice.label.offset += static_cast<std::uint32_t>(bytes);
    return batch.try_add(Notice::door, Record::active_message(Notice::box, fragment), nullptr);
}

}  // namespace farside::rma
