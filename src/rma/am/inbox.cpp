#include "rma/am/inbox.hpp"

#include <mutex>

#include "base/bytes.hpp"
#include "os/identity.hpp"

namespace farside::rma {
namespace {

void append_sealed(Blob& out, ByteView message) {
    Encoder{out}(message.size());
    out.insert(out.end(), message.begin(), message.end());
}

}  // namespace

void Inbox::seal(ByteView message, Blob& out) {
    out.clear();
    append_sealed(out, message);
}

void Inbox::deliver(std::uint64_t box, ByteView part) {
    if (box - first_diverted_ < diverted_) {
        other_handler_.load()->deliver(box, part);
        return;
    }
    Shard& shard = shard_of(box);
    const std::scoped_lock lock(shard.mutex);
    Blob& held = shard.boxes[box].bytes;
    held.insert(held.end(), part.begin(), part.end());
    ++deliveries_;
}

std::optional<Blob> Inbox::try_take(std::uint64_t box) {
    Shard& shard = shard_of(box);
    const std::scoped_lock lock(shard.mutex);
    const auto found = shard.boxes.find(box);
    if (found == shard.boxes.end()) return std::nullopt;
    Blob& held = found->second.bytes;
    std::size_t& taken = found->second.taken;
    ByteView rest = ByteView(held).subspan(taken);
    const std::optional<ByteView> first = unseal(rest);
    if (!first) return std::nullopt;

    Blob message(first->begin(), first->end());
    taken = held.size() - rest.size();
    if (rest.empty()) {
        shard.boxes.erase(found);
    } else if (taken > held.size() / 2) {
        held.erase(held.begin(),
                   held.begin() + static_cast<std::ptrdiff_t>(std::exchange(taken, 0)));
    }
    return message;
}

bool Inbox::deliver_if_open(std::uint64_t box, ByteView message) {
    Shard& shard = shard_of(box);
    const std::scoped_lock lock(shard.mutex);
    if (shard.latest == nullptr || shard.latest->first != box) {
        const auto found = shard.boxes.find(box);
        if (found == shard.boxes.end() || found->second.has_news == nullptr) return false;
        shard.latest = &*found;
    }
    Box& open = shard.latest->second;
    // With room to spare, so that a slightly larger burst later allocates nothing.
    const std::size_t needed = open.bytes.size() + sizeof(std::size_t) + message.size();
    if (needed > open.bytes.capacity()) open.bytes.reserve(std::max(4 * needed, 4 * KiB));
    append_sealed(open.bytes, message);
    open.has_news->store(true, std::memory_order_release);
    return true;
}

Inbox::Reader::Reader(Inbox& inbox)
    : number_(os::random_number()), shard_(inbox.shard_of(number_)) {
    const std::scoped_lock lock(shard_.mutex);
    box_ = &shard_.boxes[number_];
    box_->has_news = &has_news_;
}

void Inbox::Reader::collect() {
    const std::scoped_lock lock(shard_.mutex);
    collected_.clear();
    collected_.swap(box_->bytes);
    unread_ = collected_;
    has_news_.store(false, std::memory_order_relaxed);
}

void Inbox::Reader::shut() {
    const std::scoped_lock lock(shard_.mutex);
    box_->has_news = nullptr;
    shard_.latest = nullptr;
}

Inbox::Reader::~Reader() {
    const std::scoped_lock lock(shard_.mutex);
    shard_.boxes.erase(number_);
    shard_.latest = nullptr;
}

}  // namespace farside::rma
