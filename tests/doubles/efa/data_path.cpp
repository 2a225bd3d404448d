#include <infiniband/verbs.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"
#include "device.hpp"

namespace efa {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_delay = 200us;

std::uint32_t bytes_of(const SendEntry& entry) {
    if (entry.operation() != Operation::send) return entry.buffers[0].bytes;
    if (entry.has(SendEntry::is_inline)) return entry.length;
    return (entry.length > 0 ? entry.buffers[0].bytes : 0) +
           (entry.length > 1 ? entry.buffers[1].bytes : 0);
}

// `copy` is one of the kernel's two calls. It fails if the process has ended.
bool reach(decltype(&process_vm_readv) copy, pid_t process, std::uint64_t address,
           std::span<std::byte> ours) {
    const iovec local{ours.data(), ours.size()};
    const iovec remote{reinterpret_cast<void*>(address), ours.size()};
    return ours.empty() || std::cmp_equal(copy(process, &local, 1, &remote, 1, 0), ours.size());
}

std::uint8_t flags_for(Operation operation, unsigned others) {
    return static_cast<std::uint8_t>((static_cast<unsigned>(operation) << 4U) | others);
}

}  // namespace

bool Device::run(Clock::time_point now) {
    bool busy = false;
    for (const std::shared_ptr<QueuePair>& pair : queue_pairs_) {
        const auto posted = static_cast<std::uint16_t>(pair->sends.rung() - pair->sends_taken);
        if (posted > pair->sends.size) throw farside::Error("a send queue has overrun");
        for (unsigned i = 0; i < posted; ++i) launch(pair, now);
        busy = busy || posted != 0;
    }
    while (!flights_.empty() && flights_.top().due <= now) {
        Flight flight = flights_.top();
        flights_.pop();
        if (const std::shared_ptr<QueuePair> from = flight.from.lock()) land(*from, flight, now);
    }
    busy = busy || !with_news_.empty();
    announce_completions();
    return busy;
}

void Device::launch(const std::shared_ptr<QueuePair>& from, Clock::time_point now) {
    const std::uint32_t position = from->sends_taken++;
    const SendEntry& entry = from->sends[position];
    if ((entry.framing & 1U) != from->sends.phase_at(position))
        throw farside::Error("a doorbell has rung for an entry that was not written");
    ++(entry.operation() == Operation::send ? counts_.sends : counts_.transfers)[from->domain->nic];
    if (entry.operation() != Operation::send && strikes(controls_.cutting_transfer))
        controls_.nics[from->domain->nic].cut = controls_.transfers_cut;
    Flight flight{reserve_links(*from, entry, now), from, entry, position};
    // The real network spreads packets over many paths.
    if (controls_.copies && random_() % 8 == 0) flight.due += (random_() % 200) * 1us;
    if (flight.due <= now) {
        land(*from, flight, now);
    } else {
        flights_.push(flight);
    }
}

// Returns when the last byte has arrived.
Device::Clock::time_point Device::reserve_links(const QueuePair& from, const SendEntry& entry,
                                                Clock::time_point now) {
    std::size_t sender = from.domain->nic;
    std::size_t receiver = entry.address_handle % most_nics;
    if (entry.operation() == Operation::read) std::swap(sender, receiver);
    const auto occupy = [&](Clock::time_point& until, std::uint32_t megabits) {
        if (megabits == 0) return now;
        return until = std::max(until, now) + (8000ns * bytes_of(entry) / megabits);
    };
    return std::max(occupy(nics_[sender].sending_until, controls_.nics[sender].megabits),
                    occupy(nics_[receiver].receiving_until, controls_.nics[receiver].megabits));
}

void Device::land(QueuePair& from, Flight& flight, Clock::time_point now) {
    const SendEntry& entry = flight.entry;
    const bool is_write = entry.operation() == Operation::write;
    const std::size_t far_nic = entry.address_handle % most_nics;
    const QueuePair* const to =
        nics_[far_nic].queue_pairs[entry.queue_pair % most_queue_pairs].get();
    const Cut cut = std::max(controls_.nics[from.domain->nic].cut, controls_.nics[far_nic].cut);
    if (cut == Cut::silence || from.domain->process == controls_.lost_peer ||
        (to != nullptr && to->domain->process == controls_.lost_peer)) {
        return;
    }
    if (is_write && controls_.holds_writes) {
        postpone(flight, now);
        return;
    }

    Outcome outcome = Outcome::done;
    if (!flight.has_arrived && (cut == Cut::none || (is_write && random_() % 2 == 0)))
        outcome = deliver(from, entry);
    if (cut == Cut::errors) outcome = Outcome::unresponsive;
    if (outcome == Outcome::not_ready) {
        ++counts_.not_ready;
        if (from.retries == endless_retries || flight.retries++ < from.retries) {
            postpone(flight, now);
            return;
        }
    }
    if (outcome == Outcome::done && is_write && controls_.holds_write_completions) {
        flight.has_arrived = true;
        postpone(flight, now);
        return;
    }
    if (flight.position < from.latest_arrived) ++counts_.overtaken;
    from.latest_arrived = std::max(from.latest_arrived, flight.position);
    if (is_write && strikes(controls_.lost_write_completion)) return;
    CompletionEntry completion{};
    completion.request = entry.request;
    completion.outcome = outcome;
    completion.flags = flags_for(entry.operation(), CompletionEntry::of_send_queue);
    completion.queue_pair = from.number;
    complete(*from.send_completions, completion);
}

void Device::postpone(Flight& flight, Clock::time_point now) {
    flight.due = now + retry_delay;
    flights_.push(flight);
}

Outcome Device::deliver(QueuePair& from, const SendEntry& entry) {
    if (entry.operation() > Operation::write) return Outcome::unsupported;
    if (entry.address_handle >= most_nics ||
        from.domain->address_handles[entry.address_handle] == 0)
        return Outcome::bad_address_handle;
    if (entry.queue_pair >= most_queue_pairs) return Outcome::no_such_queue_pair;
    QueuePair* const to = nics_[entry.address_handle].queue_pairs[entry.queue_pair].get();
    if (to == nullptr || to->queue_key != entry.queue_key) return Outcome::no_such_queue_pair;
    return entry.operation() == Operation::send ? deliver_message(from, *to, entry)
                                                : transfer(from, *to, entry);
}

Outcome Device::deliver_message(const QueuePair& from, QueuePair& to, const SendEntry& entry) {
    const bool is_inline = entry.has(SendEntry::is_inline);
    const std::uint32_t bytes = bytes_of(entry);
    if (bytes > longest_send || entry.length > (is_inline ? longest_inline : buffers_per_send))
        return Outcome::too_long;
    if (to.receives.rung() == static_cast<std::uint16_t>(to.receives_taken))
        return Outcome::not_ready;

    wire_.resize(std::max<std::size_t>(wire_.size(), longest_send));
    std::span<std::byte> rest(wire_.data(), bytes);
    if (is_inline) std::memcpy(rest.data(), entry.buffers.data(), bytes);
    for (const Buffer& buffer : std::span(entry.buffers).first(is_inline ? 0 : entry.length)) {
        const std::uint64_t address = find(from, buffer, 0);
        if (address == 0 ||
            !reach(process_vm_readv, from.domain->process, address, rest.first(buffer.bytes)))
            return Outcome::bad_local_key;
        rest = rest.subspan(buffer.bytes);
    }

    rest = {wire_.data(), bytes};
    CompletionEntry completion{};
    for (bool is_last = false; !is_last;) {
        const ReceiveEntry& receive = to.receives[to.receives_taken++];
        is_last = (receive.key & ReceiveEntry::is_last) != 0;
        completion.request = receive.request;
        const std::uint64_t address =
            find(to, {receive.bytes, receive.key, receive.address}, IBV_ACCESS_LOCAL_WRITE);
        const auto part = rest.first(std::min<std::size_t>(rest.size(), receive.bytes));
        if (address == 0 || !reach(process_vm_writev, to.domain->process, address, part))
            completion.outcome = Outcome::bad_local_key;
        rest = rest.subspan(part.size());
    }
    if (!rest.empty()) completion.outcome = Outcome::too_long;
    report_arrival(from, to, entry, completion, bytes);
    if (completion.outcome == Outcome::done) return Outcome::done;
    return rest.empty() ? Outcome::bad_remote_key : Outcome::receive_too_short;
}

Outcome Device::transfer(const QueuePair& from, QueuePair& to, const SendEntry& entry) {
    const auto& [remote, local] = entry.buffers;
    const bool is_write = entry.operation() == Operation::write;
    const bool has_immediate = is_write && entry.has(SendEntry::with_immediate);
    if (entry.length != 1 || remote.bytes != local.bytes || local.bytes > longest_transfer)
        return Outcome::too_long;
    const std::uint64_t here = find(from, local, is_write ? 0 : IBV_ACCESS_LOCAL_WRITE);
    if (here == 0) return Outcome::bad_local_key;
    if (to.domain->address_handles[from.domain->nic] == 0) return Outcome::unknown_peer;
    const std::uint64_t there =
        find(to, remote, is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ);
    if (there == 0) return Outcome::bad_remote_key;
    if (has_immediate && from.takes_unsolicited != to.takes_unsolicited)
        return Outcome::feature_mismatch;
    const bool needs_receive = has_immediate && !to.takes_unsolicited;
    if (needs_receive && to.receives.rung() == static_cast<std::uint16_t>(to.receives_taken))
        return Outcome::not_ready;

    if (controls_.copies) {
        Place source(from.domain->process, here);
        Place sink(to.domain->process, there);
        if (!is_write) std::swap(source, sink);
        const Outcome outcome =
            copy(source, sink, local.bytes, is_write && controls_.nics[from.domain->nic].corrupts);
        if (outcome != Outcome::done) return outcome;
    }
    if (!has_immediate || strikes(controls_.lost_immediate)) return Outcome::done;
    ++counts_.immediates;
    CompletionEntry completion{};
    completion.flags = needs_receive ? 0 : CompletionEntry::unsolicited;
    for (bool is_last = !needs_receive; !is_last;) {
        const ReceiveEntry& receive = to.receives[to.receives_taken++];
        is_last = (receive.key & ReceiveEntry::is_last) != 0;
        completion.request = receive.request;
    }
    report_arrival(from, to, entry, completion, local.bytes);
    return Outcome::done;
}

Outcome Device::copy(Place source, Place sink, std::size_t bytes, bool corrupts) {
    wire_.resize(std::max(wire_.size(), bytes));
    const std::span data(wire_.data(), bytes);
    if (!reach(process_vm_readv, source.first, source.second, data)) return Outcome::bad_local_key;
    if (corrupts && !data.empty()) data[data.size() / 2] ^= std::byte{1};
    return reach(process_vm_writev, sink.first, sink.second, data) ? Outcome::done
                                                                   : Outcome::bad_remote_key;
}

std::uint64_t Device::find(const QueuePair& user, const Buffer& buffer, unsigned access) const {
    const auto found = regions_.find(buffer.key & key_mask);
    if (found == regions_.end()) return 0;
    const Register& region = found->second;
    const std::uint64_t offset = buffer.address - region.name;
    const bool is_allowed = region.domain == user.domain_id && (access & ~region.access) == 0 &&
                            offset <= region.bytes && buffer.bytes <= region.bytes - offset;
    return is_allowed ? region.address + offset : 0;
}

void Device::report_arrival(const QueuePair& from, const QueuePair& to, const SendEntry& entry,
                            CompletionEntry completion, std::uint32_t bytes) {
    const std::uint32_t nic = from.domain->nic;
    const bool is_known = to.domain->address_handles[nic] != 0;
    completion.flags |=
        flags_for(entry.operation(),
                  CompletionEntry::of_receive_queue |
                      (entry.has(SendEntry::with_immediate) ? CompletionEntry::with_immediate : 0));
    completion.queue_pair = to.number;
    completion.bytes = static_cast<std::uint16_t>(bytes);
    completion.address_handle =
        is_known ? static_cast<std::uint16_t>(nic) : CompletionEntry::stranger;
    completion.source = from.number;
    completion.immediate = entry.immediate;
    completion.more = {static_cast<std::uint8_t>(bytes >> 16U),
                       static_cast<std::uint8_t>(bytes >> 24U)};
    if (!is_known) completion.more = gid_of(nic);
    complete(*to.receive_completions, completion);
}

void Device::complete(CompletionQueue& queue, CompletionEntry completion) {
    // Only polling through verbs says how far the process has read.
    const std::uint16_t read = queue.ring.rung();
    if (read != 0 && static_cast<std::uint16_t>(queue.written - read) >= queue.ring.size)
        throw farside::Error("a completion queue has overrun");
    // Its phase comes last, since that is what the process waits for.
    const unsigned old_phase = queue.ring.phase_at(queue.written);
    completion.flags = static_cast<std::uint8_t>(completion.flags | old_phase);
    CompletionEntry& slot = queue.ring[queue.written++] = completion;
    std::atomic_ref(slot.flags).store(completion.flags ^ 1U, std::memory_order_release);
    if (queue.channel && !std::exchange(queue.has_news, true)) with_news_.push_back(&queue);
}

// Whether armed or not: a later ring of the doorbell may overwrite that bit before we have seen it.
void Device::announce_completions() {
    for (CompletionQueue* const queue : with_news_) {
        queue->has_news = false;
        int unread = 0;
        if (ioctl(queue->channel.get(), FIONREAD, &unread) == 0 && unread == 0)
            farside::os::write_all(
                queue->channel.get(),
                {reinterpret_cast<const char*>(&queue->event), sizeof queue->event});
    }
    with_news_.clear();
}

}  // namespace efa
