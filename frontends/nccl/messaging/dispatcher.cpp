#include "nccl/messaging/dispatcher.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "nccl/messaging/bundle.hpp"
#include "nccl/messaging/messages.hpp"

namespace farside::nccl {

void Dispatcher::dispatch(ByteView bundle) {
    while (!bundle.empty()) {
        const auto [box, text] = Addressed::take_from(bundle);
        if (!text.empty() && std::to_integer<std::uint8_t>(text[0]) == code_of<Knock>) {
            answer_knock(text);
        } else if (!inbox_.deliver_if_open(box, text) &&
                   std::holds_alternative<Call>(decode(text))) {
            throw Error(Fault::revoked, "no such listener");
        }
    }
}

[[gnu::noinline]] void Dispatcher::answer_knock(ByteView text) {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(turned_away_, std::get<Knock>(decode(text)).box) != 0)
        throw Error(Fault::revoked, "no answer will come");
}

void Dispatcher::turn_away(std::uint64_t box) {
    constexpr std::size_t most_kept = 4096;
    const std::scoped_lock lock(mutex_);
    if (turned_away_.size() == most_kept) turned_away_.pop_front();
    turned_away_.push_back(box);
}

}  // namespace farside::nccl
