#pragma once

#include <array>

#include "rma/initiator/part.hpp"
#include "rma/wire/message.hpp"

namespace farside::rma {

// The ring of one connection's requests that have yet to be answered.
//
// Answering costs the target a message, so we ask for that only when somebody waits, or when the
// window is filling. Other acks come with its own messages, or within a millisecond or so.
class SendWindow {
  public:
    void set_width(std::size_t requests) { width_ = requests; }
    bool empty() const { return next_ == oldest_; }
    bool has_room() const { return next_ - oldest_ < width_; }
    // Stripes leave some of it free, so that a small operation need not wait for one to end.
    bool has_room_for_stripe() const { return has_room() && 4 * (stripes_ + 1) <= 3 * width_; }

    // Gives it its number, its place among the batches, and its `prompt`.
    [[gnu::always_inline]] void add(Part& part, bool awaited) {
        part.number = next_++;
        part.in_window = true;
        slot(part.number) = &part;
        part.follows = 0;
        if (part.type == Part::Type::stripe) ++stripes_;
        if (part.type <= Part::Type::reminder) {
            if (after_last_batch_ > oldest_)
                part.follows = static_cast<std::uint8_t>(next_ - after_last_batch_);
            after_last_batch_ = next_;
        }
        part.prompt = awaited || next_ - answers_coming() >= width_ / 2;
        // Only a batch is answered after all earlier ones.
        if (part.prompt && part.type <= Part::Type::reminder) asked_ = next_;
    }
    // Null unless it is unanswered.
    Part* find(std::uint64_t number) {
        return number - oldest_ < next_ - oldest_ ? slot(number) : nullptr;
    }
    void remove(Part& part) {
        part.in_window = false;
        slot(part.number) = nullptr;
        if (part.type == Part::Type::stripe) --stripes_;
        while (oldest_ != next_ && slot(oldest_) == nullptr) ++oldest_;
    }
    std::uint8_t lead_of(const Part& part) const {
        return static_cast<std::uint8_t>(part.number - oldest_);
    }
    // `visit` may remove the part that it is given.
    template <typename Visit>
    void for_each(Visit visit) {
        for (std::uint64_t number = oldest_, end = next_; number != end; ++number) {
            if (Part* const part = find(number)) visit(*part);
        }
    }

    // Somebody has begun to wait for that batch.
    void await(std::uint64_t number) { awaited_ = std::max(awaited_, number + 1); }
    // Whether an empty batch should ask for the answers.
    bool needs_reminder() const { return awaited_ > answers_coming(); }

  private:
    Part*& slot(std::uint64_t number) { return slots_[number % widest_window]; }
    // For the batches below this.
    std::uint64_t answers_coming() const { return std::max(asked_, oldest_); }

    std::array<Part*, widest_window> slots_{};
    std::uint64_t oldest_ = 0;
    std::uint64_t next_ = 0;
    std::uint64_t after_last_batch_ = 0;
    std::uint64_t asked_ = 0;
    std::uint64_t awaited_ = 0;
    std::size_t stripes_ = 0;
    std::size_t width_ = widest_window;
};

}  // namespace farside::rma
