#include "nccl/mailboxes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "nccl/letters.hpp"
#include "os/identity.hpp"

namespace farside::nccl {

void Mailboxes::deliver(std::uint64_t box, ByteView text) {
    const std::scoped_lock lock(mutex_);
    constexpr auto knock = static_cast<std::byte>(std::variant_size_v<Letter> - 1);
    if (!text.empty() && text[0] == knock) {
        if (std::ranges::count(turned_away_, std::get<Knock>(decode(text)).box) != 0)
            throw Error(Fault::revoked, "no answer will come");
    } else if (const auto found = open_.find(box); found != open_.end()) {
        found->second->letters_.push_back(rma::Buffer::copy_of(text));
        found->second->any_ = true;
    } else if (std::holds_alternative<Call>(decode(text))) {
        throw Error(Fault::revoked, "no such listener");
    }
}

void Mailboxes::turn_away(std::uint64_t box) {
    constexpr std::size_t most_kept = 4096;
    const std::scoped_lock lock(mutex_);
    if (turned_away_.size() == most_kept) turned_away_.pop_front();
    turned_away_.push_back(box);
}

Mailbox::Mailbox(Mailboxes& all) : all_(all), number_(os::random_number()) {
    const std::scoped_lock lock(all_.mutex_);
    all_.open_[number_] = this;
}

std::optional<rma::Buffer> Mailbox::take() {
    if (!any_) return std::nullopt;
    const std::scoped_lock lock(all_.mutex_);
    rma::Buffer letter = std::move(letters_.front());
    letters_.pop_front();
    any_ = !letters_.empty();
    return letter;
}

void Mailbox::shut() {
    const std::scoped_lock lock(all_.mutex_);
    all_.open_.erase(number_);
}

}  // namespace farside::nccl
