#include "armci/mailbox.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace farside::armci {
namespace {

// An id is a parcel's offset in granules, followed by its sender's rank.
constexpr int rank_bits = 24;

std::uint64_t box_of(int sender) {
    return job::mix_into(UINT64_MAX, 0) + static_cast<std::uint64_t>(sender);
}

}  // namespace

Mailbox::Mailbox(job::Job& job, std::atomic<ParcelId>& top)
    : job_(job), top_(top), messages_(job.new_channel()) {}

void Mailbox::post(int to, Tag tag, ByteView text) {
    if (job_.memory().is_mapped(to)) {
        leave_parcel(to, tag, text);
        return;
    }
    Blob message(text.begin(), text.end());
    Encoder{message}(tag);
    Blob sealed;
    rma::Inbox::seal(message, sealed);
    messages_.post_message(to, box_of(job_.pe()), sealed, true);
}

void Mailbox::leave_parcel(int to, Tag tag, ByteView text) {
    std::deque<Parcel*>& out = parcels_out_[to];
    for (; !out.empty() && out.front()->taken; out.pop_front()) job_.heap().free(out.front());

    const std::size_t bytes = sizeof(Parcel) + text.size();
    void* const room = job_.heap().allocate(bytes);
    if (room == nullptr)
        throw Error(Fault::no_resources, "{}", job_.heap().explain_failure(bytes, 1));
    Parcel* const parcel = out.emplace_back(new (room) Parcel{false, 0, tag, text.size()});
    std::ranges::copy(text, reinterpret_cast<std::byte*>(parcel + 1));

    const job::SymmetricMemory& memory = job_.memory();
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(room) - os::start_of(memory.heap());
    const ParcelId id =
        offset / RangeAllocator::granule << rank_bits | static_cast<ParcelId>(job_.pe());
    auto& top = *reinterpret_cast<std::atomic<ParcelId>*>(
        memory.on(to, memory.locate(&top_, sizeof top_, job::Access::write)).mapped);
    for (ParcelId below = top; parcel->below = below, !top.compare_exchange_weak(below, id);) {
    }
}

void Mailbox::collect_parcels() {
    if (top_ == 0) return;
    const auto before = std::ssize(arrived_);
    for (ParcelId id = top_.exchange(0); id != 0;) {
        const auto from = static_cast<int>(id % (1U << rank_bits));
        const job::SymmetricAddress address{job::SymmetricMemory::heap_segment,
                                            (id >> rank_bits) * RangeAllocator::granule};
        auto* const parcel = reinterpret_cast<Parcel*>(job_.memory().on(from, address).mapped);
        const auto* const text = reinterpret_cast<std::byte*>(parcel + 1);
        arrived_.push_back({from, parcel->tag, {text, text + parcel->bytes}});
        id = parcel->below;
        parcel->taken = true;
    }
    std::reverse(arrived_.begin() + before, arrived_.end());
}

void Mailbox::collect_messages(std::optional<int> from) {
    rma::Inbox& inbox = job_.network()->inbox();
    for (int sender = from.value_or(0); sender <= from.value_or(job_.pes() - 1); ++sender) {
        while (std::optional<Blob> message = inbox.try_take(box_of(sender))) {
            Tag tag = 0;
            const auto text_end = message->end() - sizeof tag;
            std::memcpy(&tag, &*text_end, sizeof tag);
            message->erase(text_end, message->end());
            arrived_.push_back({sender, tag, std::move(*message)});
        }
    }
}

Mailbox::Message Mailbox::take(std::optional<int> from, std::optional<Tag> tag) {
    const auto matches = [&](const Message& message) {
        return message.from == from.value_or(message.from) &&
               (tag ? message.tag == *tag : message.tag != notification);
    };
    std::size_t index = 0;
    std::uint64_t deliveries = 0;
    const auto has_come = [&] {
        collect_parcels();
        if (job_.networked()) {
            messages_.check();
            const std::uint64_t now = job_.network()->inbox().deliveries();
            if (std::exchange(deliveries, now) != now) collect_messages(from);
        }
        while (index < arrived_.size() && !matches(arrived_[index])) ++index;
        return index < arrived_.size();
    };
    if (from == job_.pe() || job_.pes() == 1) {
        if (!has_come()) throw Error("waits for this rank itself, which has sent no such message");
    } else if (from) {
        job_.waiter().wait(has_come, [&](int pe) { return pe == from; });
    } else {
        job_.waiter().wait(has_come);
    }
    Message message = std::move(arrived_[index]);
    arrived_.erase(arrived_.begin() + static_cast<std::ptrdiff_t>(index));
    return message;
}

Mailbox::Received Mailbox::receive(std::optional<int> from, std::optional<int> tag,
                                   os::Bytes buffer) {
    const Message message = take(from, tag);
    if (message.text.size() > buffer.size()) {
        throw Error(
            "rank {} sent {} bytes with tag {}, but there is room for {}; enlarge the buffer",
            message.from, message.text.size(), message.tag, buffer.size());
    }
    std::ranges::copy(message.text, buffer.begin());
    return {message.from, message.text.size()};
}

int Mailbox::notify(int to) {
    post(to, notification, {});
    return ++notified_[to];
}

int Mailbox::await_notification(int from) {
    take(from, notification);
    return ++notified_by_[from];
}

}  // namespace farside::armci
