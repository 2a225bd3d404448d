#include "nccl/mailboxes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "nccl/letters.hpp"
#include "os/identity.hpp"

namespace farside::nccl {

void Mailboxes::sort(ByteView bundle) {
    while (!bundle.empty()) {
        const std::byte* const start = bundle.data();
        const auto [number, text] = Addressed::take_from(bundle);
        if (!text.empty() && std::to_integer<std::uint8_t>(text[0]) == code_of<Knock>) {
            answer_knock(text);
            continue;
        }
        Shard& shard = shard_of(number);
        const std::scoped_lock lock(shard.mutex);
        if (shard.latest == nullptr || shard.latest->number_ != number) {
            const auto found = shard.open.find(number);
            shard.latest = found == shard.open.end() ? nullptr : found->second;
        }
        if (Mailbox* const box = shard.latest) {
            box->bundles_[box->filling_].append(start, Addressed::overhead + text.size());
            box->any_.store(true, std::memory_order_release);
        } else if (std::holds_alternative<Call>(decode(text))) {
            throw Error(Fault::revoked, "no such listener");
        }
    }
}

[[gnu::noinline]] void Mailboxes::answer_knock(ByteView text) {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(turned_away_, std::get<Knock>(decode(text)).box) != 0)
        throw Error(Fault::revoked, "no answer will come");
}

void Mailboxes::turn_away(std::uint64_t box) {
    constexpr std::size_t most_kept = 4096;
    const std::scoped_lock lock(mutex_);
    if (turned_away_.size() == most_kept) turned_away_.pop_front();
    turned_away_.push_back(box);
}

Mailbox::Mailbox(Mailboxes& all) : number_(os::random_number()), shard_(all.shard_of(number_)) {
    const std::scoped_lock lock(shard_.mutex);
    shard_.open[number_] = this;
}

void Mailbox::collect() {
    const std::scoped_lock lock(shard_.mutex);
    unread_ = bundles_[filling_].view();
    bundles_[filling_ ^= 1].truncate(0);
    any_.store(false, std::memory_order_relaxed);
}

void Mailbox::shut() {
    const std::scoped_lock lock(shard_.mutex);
    shard_.open.erase(number_);
    shard_.latest = nullptr;
}

}  // namespace farside::nccl
