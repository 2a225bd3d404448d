#include "transport/ofi/endpoint.hpp"

#include "base/bytes.hpp"
#include "base/poison.hpp"

namespace farside::ofi {
namespace {

constexpr std::size_t buffers_per_slab = 16;
constexpr std::size_t inject_limit = 256;
// Below this, a copy costs less than the outlet's connection does.
constexpr std::size_t shortest_gather = 64 * KiB;
// A window's worth of messages, and some answers.
constexpr std::size_t most_messages_to_one_peer = 36;
constexpr std::size_t most_transfers_to_one_peer = 220;
// A peer has two addresses, and may fill both its window and ours.
constexpr std::size_t receives_for_each_address = 32;
constexpr std::size_t receives_reposted_at_once = 4;
// The engine sends a lost message again, so those keep a retired outlet open only this long.
constexpr unsigned ticks_for_last_messages = 3;
// Far more than connecting takes.
constexpr unsigned ticks_of_refusals = 8;
// Beyond these, one is retired only to take an operation back.
constexpr int most_reads_of_an_outlet = 8;  // in one poll
constexpr std::size_t most_outlets = 8;

}  // namespace

FabricEndpoint::FabricEndpoint(FabricDomain& domain)
    : domain_(domain),
      is_rdma_(domain.is_rdma()),
      prefix_((domain.offer().mode & FI_MSG_PREFIX) != 0 ? domain.offer().ep_attr->msg_prefix_size
                                                         : 0),
      most_posted_(Port::most_posted(domain.offer())),
      longest_inject_(prefix_ != 0 ? 0
                                   : std::min(domain.offer().tx_attr->inject_size, inject_limit)),
      longest_bare_inject_(is_rdma_ ? 0 : longest_inject_),
      addresses_(domain),
      home_(domain, addresses_.get(), true),
      max_message_(std::min(home().size_limit(later::opt_max_msg_size),
                            is_rdma_ ? usual_message : largest_message)) {
    if (max_message_ < smallest_message_limit)
        throw Error(Fault::unsupported, "its messages hold only {} bytes", max_message_);
    name_ = home().name();
    add_receives(is_rdma_ ? buffers_per_slab : std::max<std::size_t>(MiB / max_message_, 16));
    add_buffers(buffers_per_slab);
    read_back_sink_ = free_buffers_.back();
    if (domain.is_layered_rdma()) free_buffers_.pop_back();
}

// An RDMA rail takes what it needs for its peers only once it has some.
Destination FabricEndpoint::resolve(ByteView name) {
    if (is_rdma_) {
        if (outlets_.empty()) outlet();
        try {
            add_receives(receives_for_each_address * (addresses_.size() + 1));
        } catch (const Error&) {  // NOLINT(*-empty-catch): senders wait for those that we have
        }
    }
    return addresses_.resolve(name, name_);
}

// Memory that is bound to a port must be closed first. Other memory must outlast the receives.
FabricEndpoint::~FabricEndpoint() {
    outlets_.clear();
    if (domain_.has_mr_mode(FI_MR_ENDPOINT)) {
        for (Slab& slab : slabs_) slab.memory.reset();
    }
}

FabricEndpoint::Queue& FabricEndpoint::outlet() {
    if (!outlets_.empty() && !outlets_.back().retired_at) return outlets_.back();
    Queue& opened = outlets_.emplace_back(domain_, addresses_.get(), false);
    if (is_rdma_) origin_ = {opened.port.name(), origin_.serial + 1};
    return opened;
}

// Without a port or a descriptor for one, a socket's messages are copied, and leave by the home
// port.
bool FabricEndpoint::has_outlet() {
    try {
        outlet();
        return true;
    } catch (const Error&) {
        return false;
    }
}

Post FabricEndpoint::send(Destination destination, const Outgoing& message) {
    if (message.head.size() > longest_bare_inject_ || !message.payload.empty() || message.bulk)
        return send_in_parts(destination, message);
    return inject(destination, message.head);
}

[[gnu::always_inline]] inline Post FabricEndpoint::inject(Destination destination,
                                                          ByteView message) {
    polls_due_ = polls_after_a_post;
    const ssize_t result = fi_inject(home().ep(), message.data(), message.size(), destination);
    return result == 0 ? Post::done : retry_after(result, "send");
}

// A socket answers on the connection that it was called on, so its messages leave by the home port.
// All peers share an RDMA port's queue, which a stuck one could fill for good. There even a message
// that is injected has a completion, so that we know how full the queue is.
[[gnu::noinline]] Post FabricEndpoint::send_in_parts(Destination destination,
                                                     const Outgoing& message) {
    if (message.size() <= longest_bare_inject_ && !message.bulk) {
        std::array<std::byte, inject_limit> whole;  // NOLINT(*-member-init)
        message.copy_to(whole.data());
        return inject(destination, {whole.data(), message.size()});
    }
    const bool is_short = message.size() <= longest_inject_;
    const bool gathers = message.context != nullptr && message.payload.size() >= shortest_gather &&
                         prefix_ == 0 && !domain_.info().needs_descriptors &&
                         domain_.offer().tx_attr->iov_limit > 1 && has_outlet();
    Queue& queue =
        is_rdma_ || gathers || ((message.bulk || home_.posted == most_posted_) && has_outlet())
            ? outlet()
            : home_;
    const std::size_t room = room_for(queue, destination, Slot::Use::send);
    if (room == 0 || !have_buffer()) return Post::retry;
    Slot* const slot =
        &next_slot(destination, Slot::Use::send, gathers ? message.context : nullptr);
    slot->buffer = free_buffers_.back();
    const Outgoing copied{message.head, gathers ? ByteView() : message.payload};
    copied.copy_to(slot->buffer.start + prefix_);
    slot->local = {{{slot->buffer.start, prefix_ + copied.size()},
                    {const_cast<std::byte*>(message.payload.data()), message.payload.size()}}};
    slot->descriptors = {slot->buffer.descriptor, nullptr};

    const fi_msg request{
        slot->local.data(), slot->descriptors.data(), gathers ? 2U : 1U, destination, slot, 0};
    // Only if the next post is sure to reach the provider, and this port.
    const bool defers = message.more && is_rdma_ && room > 2 && free_buffers_.size() > 1;
    const std::uint64_t flags = FI_COMPLETION | (is_short ? FI_INJECT : 0) | (defers ? FI_MORE : 0);
    if (!accepted(*slot, queue, fi_sendmsg(queue.port.ep(), &request, flags), "send"))
        return Post::retry;
    free_buffers_.pop_back();
    ++sends_;
    return gathers ? Post::posted : Post::done;
}

// No peer gets more of the queue than is left for the others, and transfers leave room for
// messages.
std::size_t FabricEndpoint::room_for(const Queue& queue, Destination destination,
                                     Slot::Use use) const {
    std::size_t most = is_rdma_ ? most_transfers_to_one_peer : 0;
    if (!is_rdma_ || use == Slot::Use::send) most += most_messages_to_one_peer;
    const std::size_t posted = addresses_.posted_to(destination);
    const std::size_t left = most_posted_ - queue.posted;
    return posted >= std::min(most, left) ? 0 : std::min(most - posted, (left - posted + 1) / 2);
}

// A peer that has not seen a connection end rejects every new one from the same port.
[[gnu::noinline]] void FabricEndpoint::note_refusal(Queue& queue, Destination destination) {
    if (!queue.refusals || ticks_ - queue.refusals->latest > ticks_of_refusals / 2)
        queue.refusals = Queue::Refusals{destination, ticks_, ticks_};
    Queue::Refusals& refusals = *queue.refusals;
    if (refusals.destination != destination) return;
    refusals.latest = ticks_;
    if (&queue != &home_ && ticks_ - refusals.first >= ticks_of_refusals &&
        outlets_.size() < most_outlets)
        queue.retired_at = ticks_;
}

// For a post that has failed. Throws unless it is only to be tried again.
[[gnu::noinline]] Post FabricEndpoint::retry_after(ssize_t result, const char* attempt) const {
    if (result == -FI_EAGAIN) return Post::retry;
    throw Error(Fault::unreachable, "cannot {} on rail {}: {}", attempt,
                domain_.info().address.name, domain_.library().describe(result));
}

void FabricEndpoint::take_back(void* context) {
    for (Slot& slot : slots_) {
        if (slot.queue != nullptr && slot.context == context) give_up(slot);
    }
    for (Group& group : groups_) {
        if (group.context == context && group.read_back) group.error = "taken back";
    }
}

void FabricEndpoint::release(Destination destination) {
    for (Slot& slot : slots_) {
        if (slot.queue != nullptr && slot.queue != &home_ && slot.destination == destination)
            give_up(slot);
    }
    addresses_.release(destination);
}

void FabricEndpoint::give_up(Slot& slot) {
    slot.unwanted = true;
    slot.queue->retired_at = slot.queue->retired_at.value_or(ticks_);
}

void FabricEndpoint::tick() {
    ++ticks_;
    if (outlets_.empty()) return;
    Queue& last = outlets_.back();
    last.polls_due = 1;  // for the provider's own business
    const auto stuck = std::ranges::count_if(slots_, [&](const Slot& slot) {
        return slot.queue == &last && ticks_ - slot.posted_at > 1;
    });
    if (std::cmp_greater(stuck, most_posted_ / 4) && outlets_.size() < most_outlets)
        last.retired_at = last.retired_at.value_or(ticks_);
}

bool FabricEndpoint::poll(EndpointEvents& events) {
    const bool received = read_completions(home_, events);
    // Whoever waited for a message gets on with it first.
    if (received && unposted_.size() < receives_reposted_at_once && outlets_.empty()) return true;
    return do_chores(received, events);
}

[[gnu::noinline]] bool FabricEndpoint::do_chores(bool received, EndpointEvents& events) {
    if (!received || unposted_.size() >= receives_reposted_at_once) post_receives();
    const bool sent = !outlets_.empty() && serve_outlets(events);
    if (received) return true;
    if (polls_due_ != 0) --polls_due_;
    if (++empty_polls_ % 256 == 0) {
        home().check_event_queue();
        for (const Queue& queue : outlets_) queue.port.check_event_queue();
    }
    return sent;
}

bool FabricEndpoint::serve_outlets(EndpointEvents& events) {
    bool moved = false;
    for (auto queue = outlets_.begin(); queue != outlets_.end();) {
        if (queue->posted != 0 || queue->polls_due != 0) {
            queue->polls_due -= std::min(queue->polls_due, 1U);
            // The more room there is at once, the longer the next lists are.
            for (int reads = 0; reads < most_reads_of_an_outlet && read_completions(*queue, events);
                 ++reads) {
                moved = true;
                if (queue->posted == 0) break;
            }
        }
        if (!can_close(*queue)) {
            ++queue;
            continue;
        }
        std::vector<Slot*> held;
        for (Slot& slot : slots_) {
            if (slot.queue != &*queue) continue;
            slot.queue = nullptr;
            held.push_back(&slot);
        }
        queue = outlets_.erase(queue);
        for (Slot* slot : held)
            complete(*slot, slot->context != nullptr ? "taken back" : "", events);
        moved = true;
    }
    if (!to_read_back_.empty()) post_read_backs(events);
    return moved;
}

bool FabricEndpoint::can_close(const Queue& queue) const {
    if (!queue.retired_at) return false;
    const bool patient = ticks_ - *queue.retired_at < ticks_for_last_messages;
    return std::ranges::none_of(slots_, [&](const Slot& slot) {
        return slot.queue == &queue && !slot.unwanted && (patient || slot.context != nullptr);
    });
}

[[gnu::always_inline]] inline bool FabricEndpoint::read_completions(Queue& queue,
                                                                    EndpointEvents& events) {
    std::array<fi_cq_data_entry, 32> entries;  // NOLINT(*-member-init): the provider fills them
    const ssize_t count = fi_cq_read(queue.port.cq(), entries.data(), entries.size());
    if (count <= 0) return count == -FI_EAVAIL && read_failure(queue, events);
    for (const fi_cq_data_entry& entry :
         std::span(entries.data(), static_cast<std::size_t>(count))) {
        auto* const slot = static_cast<Slot*>(entry.op_context);
        if ((entry.flags & (FI_RECV | FI_REMOTE_WRITE)) != FI_RECV) {
            on_other_completion(entry, events);
            continue;
        }
        unposted_.push_back(slot);
        if (entry.len - prefix_ - 1 >= max_message_) continue;
        events.deliver({slot->buffer.start + prefix_, entry.len - prefix_});
        poison({slot->buffer.start, entry.len});
    }
    return true;
}

[[gnu::noinline]] void FabricEndpoint::on_other_completion(const fi_cq_data_entry& entry,
                                                           EndpointEvents& events) {
    auto* const slot = static_cast<Slot*>(entry.op_context);
    if ((entry.flags & FI_REMOTE_WRITE) == 0) {
        if (slot != nullptr) complete(*slot, {}, events);
        return;
    }
    if (slot != nullptr && (domain_.offer().mode & FI_RX_CQ_DATA) != 0) unposted_.push_back(slot);
    events.on_immediate(static_cast<std::uint32_t>(entry.data));
}

[[gnu::noinline]] bool FabricEndpoint::read_failure(Queue& queue, EndpointEvents& events) {
    later::Padded<fi_cq_err_entry> failure{};
    if (fi_cq_readerr(queue.port.cq(), &failure, 0) != 1) return false;
    auto* const slot = static_cast<Slot*>(failure.op_context);
    if (slot != nullptr && slot->use == Slot::Use::receive) {
        unposted_.push_back(slot);
    } else if (slot != nullptr) {
        if (slot->use == Slot::Use::send && domain_.is_efa_rdm())
            queue.retired_at = queue.retired_at.value_or(ticks_);
        complete(*slot, queue.port.describe(failure), events);
    }
    return true;
}

[[gnu::always_inline]] inline void FabricEndpoint::complete(Slot& slot, std::string_view error,
                                                            EndpointEvents& events) {
    if (slot.queue != nullptr) --std::exchange(slot.queue, nullptr)->posted;
    addresses_.on_completed(slot.destination);
    free_slots_.push_back(&slot);
    if (slot.use != Slot::Use::transfer) {
        end_send(slot, error, events);
    } else if (slot.group->posted > 1 && error.empty()) {
        --slot.group->posted;
    } else {
        end_piece(*slot.group, error, events);
    }
}

void FabricEndpoint::end_send(const Slot& slot, std::string_view error, EndpointEvents& events) {
    --sends_;
    poison({slot.buffer.start, slot.local[0].iov_len});
    free_buffers_.push_back(slot.buffer);
    if (slot.context != nullptr) {
        events.on_done(slot.context, error);
    } else if (!error.empty() && !slot.unwanted) {
        events.on_lost(slot.destination, error);
    }
}

int FabricEndpoint::prepare_to_wait() {
    const bool busy = std::ranges::any_of(outlets_, [](const Queue& queue) {
        return queue.posted != 0 || queue.retired_at.has_value();
    });
    return busy || !unposted_.empty() || !to_read_back_.empty() ? -1 : home().prepare_to_wait();
}

// Until it has that many, or as many as it may.
void FabricEndpoint::add_receives(std::size_t wanted) {
    wanted = std::min(wanted, Port::most_receives(domain_.offer()));
    if (wanted <= receives_) return;
    add_buffers(wanted - receives_);
    for (; receives_ < wanted; ++receives_) {
        Slot& slot = slots_.emplace_back();
        slot.buffer = free_buffers_.back();
        free_buffers_.pop_back();
        slot.local[0] = {slot.buffer.start, prefix_ + max_message_};
        slot.receive = {slot.local.data(), &slot.buffer.descriptor, 1, FI_ADDR_UNSPEC, &slot, 0};
        unposted_.push_back(&slot);
    }
    post_receives();
}

void FabricEndpoint::post_receives() {
    while (!unposted_.empty()) {
        if (fi_recvmsg(home().ep(), &unposted_.back()->receive, FI_COMPLETION) != 0) return;
        unposted_.pop_back();
    }
}

void FabricEndpoint::add_buffers(std::size_t count) {
    const std::size_t stride = align_up(prefix_ + max_message_, 64);
    Slab slab{os::Mapping::try_allocate(align_up(count * stride, os::page_size())), nullptr};
    if (!slab.pages) throw Error(Fault::no_resources, "there is no memory for its buffers");
    if (is_rdma_ || domain_.has_mr_mode(FI_MR_LOCAL))
        slab.memory =
            domain_.register_for(home().ep(), slab.pages.range(), {}, FI_SEND | FI_RECV | FI_READ);
    for (std::size_t i = 0; i < count; ++i) {
        free_buffers_.push_back(
            {slab.pages.data() + (i * stride), slab.memory ? slab.memory->descriptor : nullptr});
    }
    slabs_.push_back(std::move(slab));
}

bool FabricEndpoint::have_buffer() {
    try {
        if (free_buffers_.empty()) add_buffers(buffers_per_slab);
        return true;
    } catch (const Error&) {
        return false;  // those that we have will come back
    }
}

}  // namespace farside::ofi
