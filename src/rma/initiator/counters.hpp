#pragma once

#include <bit>
#include <vector>

#include "rma/wire/message.hpp"

namespace farside::rma {

struct Lane;
struct Request;

// The initiator's side of a session's counters. Their totals never start again, so a target's count
// reaches ours only when every write has arrived, however late, and whichever request it was of.
class Counters {
  public:
    struct Counter {
        std::uint32_t total = 0;
        Request* owner = nullptr;
        Lane* lane = nullptr;  // of its latest write
    };

    // 0 if none is free.
    std::uint8_t take(Request& owner) {
        const std::uint64_t free = sound_ & ~taken_;
        if (free == 0) return 0;
        const auto counter = static_cast<std::uint8_t>(std::countr_zero(free));
        if (all_.size() <= counter) all_.resize(counter + 1U);
        taken_ |= bit(counter);
        all_[counter].owner = &owner;
        return counter;
    }
    void give_back(std::uint8_t counter) {
        taken_ &= ~bit(counter);
        due_ &= ~bit(counter);
    }
    Counter& operator[](std::uint8_t counter) { return all_[counter]; }

    // One of its writes may never be counted, so it is of no more use.
    void spoil(std::uint8_t counter) { sound_ &= ~bit(counter); }
    bool is_sound(std::uint8_t counter) const { return (sound_ & bit(counter)) != 0; }

    // Its owner's signal can leave.
    void make_due(std::uint8_t counter) { due_ |= bit(counter); }
    bool any_due() const { return due_ != 0; }
    std::uint8_t take_due() {
        const auto counter = static_cast<std::uint8_t>(std::countr_zero(due_));
        due_ &= ~bit(counter);
        return counter;
    }

  private:
    static_assert(counters_per_session == 64);
    static std::uint64_t bit(std::uint8_t counter) { return std::uint64_t{1} << counter; }

    std::uint64_t sound_ = ~std::uint64_t{1};
    std::uint64_t taken_ = 0;
    std::uint64_t due_ = 0;
    std::vector<Counter> all_;
};

}  // namespace farside::rma
