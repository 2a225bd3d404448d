#include "rma/am/event_queue.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/error.hpp"

namespace farside::rma {
namespace {

// Even an empty one takes memory.
std::size_t footprint_of(std::size_t bytes) { return bytes + (2 * sizeof(Event)); }

// A sender leaves one only if it fails or cancels halfway.
constexpr std::size_t most_partials = 1024;

}  // namespace

void EventQueue::deliver(std::uint64_t /*box*/, ByteView fragment) {
    Notice::Label label;
    Decoder decoder(fragment, "notification");
    decoder(label);
    const ByteView text = fragment.subspan(sizeof label);
    decoder.require(label.bytes <= Notice::longest && label.offset + text.size() <= label.bytes);

    const std::scoped_lock lock(mutex_);
    if (label.offset == 0) {
        reserve(footprint_of(label.bytes));
        partials_.push_back({label, {}});
    }
    const auto is_it = [&](const Partial& each) {
        return each.label.sender == label.sender && each.label.serial == label.serial &&
               each.label.bytes == label.bytes && each.text.size() == label.offset;
    };
    const auto partial =
        label.offset == 0 ? std::prev(partials_.end()) : std::ranges::find_if(partials_, is_it);
    if (partial == partials_.end()) throw Error(Fault::no_resources, "its start found no room");
    append(partial->text, text.data(), text.size());
    if (partial->text.size() != label.bytes) return;
    add({EventKinds::notification, label.sender, 0, std::move(partial->text), {}});
    partials_.erase(partial);
}

// Partial ones make way, since their senders may be gone. Those that are not will be refused.
void EventQueue::reserve(std::size_t bytes) {
    std::size_t whole = reserved_;
    if (reserved_ + bytes > capacity_) {
        for (const Partial& partial : partials_) whole -= footprint_of(partial.label.bytes);
    }
    if (whole + bytes > capacity_) throw Error(Fault::no_resources, "too many are unread");
    for (; reserved_ + bytes > capacity_ || partials_.size() == most_partials;
         partials_.pop_front())
        reserved_ -= footprint_of(partials_.front().label.bytes);
    reserved_ += bytes;
}

void EventQueue::post(Event event) {
    const std::scoped_lock lock(mutex_);
    add(std::move(event));
}

void EventQueue::add(Event&& event) {
    events_.push_back(std::move(event));
    announce(present_ | bits_of(events_.back().kind));
}

std::vector<Event> EventQueue::take(EventKinds kinds) {
    std::vector<Event> taken;
    if (!has(kinds)) return taken;
    const std::scoped_lock lock(mutex_);
    for (Event& event : std::exchange(events_, {})) {
        const bool wanted = (bits_of(event.kind) & bits_of(kinds)) != 0;
        if (wanted && event.kind == EventKinds::notification)
            reserved_ -= footprint_of(event.bytes.size());
        (wanted ? taken : events_).push_back(std::move(event));
    }
    announce(present_ & ~bits_of(kinds));
    return taken;
}

int EventQueue::descriptor(EventKinds kinds) {
    const std::scoped_lock lock(mutex_);
    os::Fd& descriptor = descriptors_.at(bits_of(kinds));
    if (!descriptor) {
        descriptor = os::Fd::adopt(::eventfd(has(kinds) ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK),
                                   "create a descriptor for events");
    }
    return descriptor.get();
}

void EventQueue::announce(unsigned present) {
    const unsigned before = present_.exchange(present);
    for (unsigned kinds = 0; kinds < descriptors_.size(); ++kinds) {
        const bool readable = (present & kinds) != 0;
        if (!descriptors_[kinds] || readable == ((before & kinds) != 0)) continue;
        eventfd_t count = 1;
        readable ? ::eventfd_write(descriptors_[kinds].get(), count)
                 : ::eventfd_read(descriptors_[kinds].get(), &count);
    }
}

}  // namespace farside::rma
