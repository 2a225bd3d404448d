// An endpoint's reads and writes.

#include "transport/ofi/endpoint.hpp"

namespace farside::ofi {

std::size_t FabricEndpoint::transfer(Destination destination, const Transfer& transfer) {
    const std::uint32_t introduced = origin_.serial;
    Queue& queue = outlet();
    if (origin_.serial != introduced) return 0;
    const std::size_t room = room_for(queue, destination, Slot::Use::transfer);
    const std::size_t count = std::min(room, transfer.pieces.size());
    if (free_groups_.empty()) free_groups_.push_back(&groups_.emplace_back());
    Group& group = *free_groups_.back();
    group.context = transfer.context;
    group.destination = destination;
    // That fabric repeats a write that found no receive, and would again leave the doorbell unrung.
    const bool may_defer = is_rdma_ && !(transfer.immediate && domain_.is_efa_rdm());
    try {
        while (group.posted != count) {
            const bool more = group.posted + 1 != count || (transfer.more && room > count + 1);
            if (!post_piece(queue, group, transfer, transfer.pieces[group.posted],
                            more && may_defer))
                break;
        }
    } catch (const Error&) {
        if (group.posted == 0) throw;  // otherwise the next call meets it
    }
    if (group.posted == 0) return 0;
    free_groups_.pop_back();
    if (transfer.write && domain_.info().reads_writes_back) {
        const Piece& last = transfer.pieces[group.posted - 1];
        group.read_back = {transfer.base + last.offset + last.bytes - 1, 1, transfer.key};
    }
    return group.posted;
}

[[gnu::always_inline]] inline bool FabricEndpoint::post_piece(Queue& queue, Group& group,
                                                              const Transfer& transfer,
                                                              const Piece& piece, bool more) {
    Slot& slot = next_slot(group.destination, Slot::Use::transfer, group.context);
    slot.group = &group;
    slot.local[0] = {piece.local, piece.bytes};
    slot.descriptors[0] = transfer.descriptor;
    slot.remote = {transfer.base + piece.offset, piece.bytes, transfer.key};
    const fi_msg_rma request{slot.local.data(),
                             slot.descriptors.data(),
                             1,
                             group.destination,
                             &slot.remote,
                             1,
                             &slot,
                             transfer.immediate.value_or(0)};
    const std::uint64_t flags =
        FI_COMPLETION | (transfer.immediate ? FI_REMOTE_CQ_DATA : 0) | (more ? FI_MORE : 0);
    const ssize_t result =
        transfer.write ? fi_writemsg(queue.port.ep(), &request, flags | FI_DELIVERY_COMPLETE)
                       : fi_readmsg(queue.port.ep(), &request, flags);
    if (!accepted(slot, queue, result, transfer.write ? "write" : "read")) return false;
    ++group.posted;
    return true;
}

void FabricEndpoint::end_piece(Group& group, std::string_view error, EndpointEvents& events) {
    if (!error.empty() && group.error.empty()) group.error = error;
    if (--group.posted != 0) return;
    if (group.read_back && group.error.empty()) {
        to_read_back_.push_back(&group);
        return;
    }
    const std::string first_error = std::exchange(group.error, {});
    group.read_back.reset();
    free_groups_.push_back(&group);
    events.on_done(group.context, first_error);
}

// Writes that have completed may be only in the far NIC. PCI Express lets no read overtake them.
void FabricEndpoint::post_read_backs(EndpointEvents& events) {
    const std::size_t due = to_read_back_.size();
    for (std::size_t i = 0; i < due; ++i) {
        Group* const group = to_read_back_[i];
        const fi_rma_iov last = group->read_back.value_or(fi_rma_iov{});
        const Piece byte{read_back_sink_.start, 0, 1};
        const Transfer read{false, {}, read_back_sink_.descriptor, last.addr, last.key};
        try {
            if (group->error.empty() &&
                room_for(outlet(), group->destination, Slot::Use::send) != 0 &&
                post_piece(outlet(), *group, read, byte, false)) {
                group->read_back.reset();
                continue;
            }
        } catch (const Error& error) {
            group->error = error.what();
        }
        ++group->posted;
        end_piece(*group, {}, events);  // which adds it again, if there was only no room
    }
    to_read_back_.erase(to_read_back_.begin(),
                        to_read_back_.begin() + static_cast<std::ptrdiff_t>(due));
}

}  // namespace farside::ofi
