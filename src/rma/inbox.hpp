#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "rma/am_handler.hpp"

namespace farside::rma {

// Active messages that peers have sent, until they are read. A box is a queue, which needs no
// setting up. Any thread may use it.
class Inbox final : public AmHandler {
  public:
    // Replaces `out` with what to send, in any number of parts.
    static void seal(ByteView message, Blob& out) {
        out.clear();
        Encoder{out}(message.size());
        out.insert(out.end(), message.begin(), message.end());
    }

    // From now on, what comes for those boxes goes to `handler` instead.
    void divert(std::uint64_t first_box, std::uint64_t boxes, AmHandler* handler) {
        first_diverted_ = first_box;
        other_handler_ = handler;
        diverted_ = boxes;
    }

    void deliver(std::uint64_t box, ByteView part) override {
        if (box - first_diverted_ < diverted_) {
            other_handler_.load()->deliver(box, part);
            return;
        }
        const std::scoped_lock lock(mutex_);
        Blob& held = boxes_[box].bytes;
        held.insert(held.end(), part.begin(), part.end());
        ++deliveries_;
    }
    bool acks_may_wait() const override { return true; }
    // While this stays the same, so does the answer of a try_take() that found nothing.
    std::uint64_t deliveries() const { return deliveries_.load(); }

    // The first message, if all of it has come.
    std::optional<Blob> try_take(std::uint64_t box) {
        const std::scoped_lock lock(mutex_);
        const auto found = boxes_.find(box);
        if (found == boxes_.end()) return std::nullopt;
        auto& [held, taken] = found->second;
        ByteView rest = ByteView(held).subspan(taken);
        std::size_t bytes = 0;
        if (rest.size() < sizeof bytes) return std::nullopt;
        std::memcpy(&bytes, rest.data(), sizeof bytes);
        rest = rest.subspan(sizeof bytes);
        if (rest.size() < bytes) return std::nullopt;

        Blob message(rest.data(), rest.data() + bytes);
        taken += sizeof bytes + bytes;
        if (taken == held.size()) {
            boxes_.erase(found);
        } else if (taken > held.size() / 2) {
            held.erase(held.begin(),
                       held.begin() + static_cast<std::ptrdiff_t>(std::exchange(taken, 0)));
        }
        return message;
    }

  private:
    struct Box {
        Blob bytes;
        std::size_t taken = 0;
    };

    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Box> boxes_;
    std::atomic<std::uint64_t> deliveries_ = 0;
    std::atomic<std::uint64_t> first_diverted_ = 0;
    std::atomic<std::uint64_t> diverted_ = 0;
    std::atomic<AmHandler*> other_handler_ = nullptr;
};

}  // namespace farside::rma
