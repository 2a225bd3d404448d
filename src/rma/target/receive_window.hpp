#pragma once

#include <array>

#include "rma/wire/buffer.hpp"
#include "rma/wire/message.hpp"

namespace farside::rma {

// What a target has done with one session's latest requests, so that it applies each just once.
class ReceiveWindow {
  public:
    struct Entry {
        enum class State : std::uint8_t {
            awaited,
            held,      // a batch that has overtaken the one that it follows
            counting,  // a signal whose data has not all arrived
            running,   // on the copy worker
            applied,   // and the initiator may lack the answer
        };

        // Room for a reply, which is then kept.
        std::byte* reserve(std::size_t size, recycled::Pool& pool) {
            reply_bytes = static_cast<std::uint32_t>(size);
            if (size <= short_reply.size()) return short_reply.data();
            bytes = Buffer(size, pool);
            return bytes.data();
        }
        ByteView reply() const {
            return {reply_bytes <= short_reply.size() ? short_reply.data() : bytes.data(),
                    reply_bytes};
        }

        State state = State::awaited;
        std::uint8_t follows = 0;  // these two while it is held
        bool prompt = false;
        std::uint8_t counter = 0;  // these two while it is counting
        std::uint16_t epoch = 0;
        std::uint32_t reply_bytes = 0;
        Refusal refusal;
        Buffer bytes;  // held records, a long reply, or a stripe on its way to a GPU
        std::array<std::byte, 16> short_reply{};
    };

    // Null if the request was answered long ago, or is beyond the window. Also forgets those whose
    // answers it shows to have arrived.
    [[gnu::always_inline]] Entry* admit(std::uint64_t number, std::uint8_t lead) {
        if (number - lead == settled_ + 1) {
            settle_one();
        } else if (lead <= number && number - lead > settled_) {
            settle(number - lead);
        }
        return find(number);
    }
    Entry* find(std::uint64_t number) {
        return number >= settled_ && number - settled_ < widest_window
                   ? &entries_[number % widest_window]
                   : nullptr;
    }

    // For a batch that has been admitted.
    bool is_due(std::uint64_t number, std::uint8_t follows) {
        const Entry* const earlier = follows == 0 ? nullptr : find(number - follows);
        return earlier == nullptr || earlier->state == Entry::State::applied;
    }
    void hold(Entry& entry, const Head& head, Buffer records) {
        entry.state = Entry::State::held;
        entry.follows = head.follows;
        entry.prompt = head.prompt != 0;
        entry.bytes = std::move(records);
        ++held_;
    }
    bool holds_any() const { return held_ != 0; }
    // The number of a held batch whose turn has come, which is then awaited again.
    std::optional<std::uint64_t> take_due() {
        for (std::uint64_t number = settled_; held_ != 0 && find(number) != nullptr; ++number) {
            Entry& entry = *find(number);
            if (entry.state != Entry::State::held || !is_due(number, entry.follows)) continue;
            entry.state = Entry::State::awaited;
            --held_;
            return number;
        }
        return std::nullopt;
    }

    bool has_reached(Count count) const { return counts_.at(count.counter).arrived == count.total; }
    void await(Entry& entry, Count count, std::uint16_t epoch, Buffer records) {
        entry.state = Entry::State::counting;
        entry.counter = static_cast<std::uint8_t>(count.counter);
        entry.epoch = epoch;
        entry.bytes = std::move(records);
        counts_.at(count.counter).awaited = count.total;
    }
    // Notes a write. Returns the number of the signal that it completes, which is then awaited
    // again.
    std::optional<std::uint64_t> count(std::uint32_t counter, std::uint16_t epoch) {
        Counter& counted = counts_.at(counter);
        if (++counted.arrived != counted.awaited) return std::nullopt;
        for (std::uint64_t number = settled_; find(number) != nullptr; ++number) {
            Entry& entry = *find(number);
            if (entry.state != Entry::State::counting || entry.counter != counter ||
                entry.epoch != epoch)
                continue;
            entry.state = Entry::State::awaited;
            return number;
        }
        return std::nullopt;
    }

  private:
    struct Counter {
        std::uint32_t arrived = 0;
        std::uint32_t awaited = 0;
    };

    [[gnu::noinline]] void release(Entry& entry) {
        if (entry.state == Entry::State::held) --held_;
        entry.bytes = {};
    }
    [[gnu::always_inline]] void settle_one() {
        Entry& entry = entries_[settled_++ % widest_window];
        if (entry.bytes) release(entry);
        entry.state = Entry::State::awaited;
        entry.refusal.fault = Fault::none;
        entry.reply_bytes = 0;
    }
    [[gnu::noinline]] void settle(std::uint64_t first_unanswered) {
        for (int left = widest_window; left != 0 && settled_ != first_unanswered; --left)
            settle_one();
        settled_ = first_unanswered;
    }

    std::uint64_t settled_ = 0;  // the initiator has the answers to all below
    std::size_t held_ = 0;
    std::array<Entry, widest_window> entries_;
    std::array<Counter, counters_per_session> counts_;
};

}  // namespace farside::rma
