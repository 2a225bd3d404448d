#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "rma/buffer.hpp"
#include "rma/messages.hpp"

namespace farside::rma {

// What a target has done with one caller's requests, so that it applies each just once.
class Ledger {
  public:
    enum class Standing : std::uint8_t {
        due,      // all before it have been applied
        early,    // it has overtaken one
        applied,  // and the caller may lack the answer
        ignored,  // long answered, or beyond the window
    };
    // Also drops the replies that the request shows to have arrived.
    Standing look_up(const Request& request) {
        if (request.lead <= request.number)
            settled_ = std::clamp(request.number - request.lead, settled_, next_);
        std::erase_if(replies_, [&](const Kept& kept) { return kept.reply.number < settled_; });

        if (request.number < next_)
            return request.number < settled_ ? Standing::ignored : Standing::applied;
        const std::uint64_t ahead = request.number - next_;
        if (ahead >= Request::widest_window || request.number - settled_ >= Request::widest_window)
            return Standing::ignored;
        if (ahead == 0) return Standing::due;
        return (applied_ >> ahead & 1) != 0 ? Standing::applied : Standing::early;
    }
    void note_applied(std::uint64_t number) {
        for (applied_ |= 1U << (number - next_); (applied_ & 1) != 0; applied_ >>= 1) ++next_;
    }

    void hold(std::uint64_t number, const Message& message) {
        early_[number] = Buffer::copy_of(message.encode(heading_));
    }
    // A message that was held, if its turn has come.
    auto take_due() { return early_.extract(next_); }

    struct Kept {
        Reply reply;
        Buffer fetched;
    };
    void keep(const Reply& reply, ByteView fetched) {
        replies_.push_back({reply, Buffer::copy_of(std::array{fetched})});
    }
    // Null if it had none.
    const Kept* reply_to(std::uint64_t number) const {
        const auto found =
            std::ranges::find(replies_, number, [](const Kept& kept) { return kept.reply.number; });
        return found == replies_.end() ? nullptr : &*found;
    }

  private:
    std::uint64_t settled_ = 0;  // the caller has the answers to all below
    std::uint64_t next_ = 0;     // all below have been applied
    std::uint32_t applied_ = 0;  // bit i is for next_ + i
    recycled::Map<std::uint64_t, Buffer> early_;
    Blob heading_;
    std::vector<Kept> replies_;
};

}  // namespace farside::rma
