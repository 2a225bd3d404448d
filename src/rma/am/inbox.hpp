#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "os/mutex.hpp"
#include "rma/am/am_handler.hpp"

namespace farside::rma {

// Queues of active messages that have arrived, until they are read. A queue is called a box, and
// has a number. Any thread may use it.
//
// A box either needs no setting up, and is read with try_take(), or is kept open by a Reader.
class Inbox final : public AmHandler {
  public:
    class Reader;

    // With more shards, workers seldom meet at one lock.
    explicit Inbox(std::size_t shards = 1) : shards_(shards) {}

    // Replaces `out` with what to send, in any number of parts.
    static void seal(ByteView message, Blob& out);
    // Takes a part of sealed messages.
    void deliver(std::uint64_t box, ByteView part) override;
    bool acks_may_wait() const override { return true; }
    // While this stays the same, so does the answer of a try_take() that found nothing.
    std::uint64_t deliveries() const { return deliveries_.load(); }
    // The first message, if all of it has come.
    std::optional<Blob> try_take(std::uint64_t box);

    // Takes a whole message that is not sealed. Returns false unless a Reader has that box open.
    bool deliver_if_open(std::uint64_t box, ByteView message);

    // From now on, what comes for those boxes goes to `handler` instead.
    void divert(std::uint64_t first_box, std::uint64_t boxes, AmHandler* handler) {
        first_diverted_ = first_box;
        other_handler_ = handler;
        diverted_ = boxes;
    }

  private:
    struct Box {
        Blob bytes;  // sealed messages
        std::size_t taken = 0;
        std::atomic<bool>* has_news = nullptr;  // its Reader's
    };
    struct alignas(64) Shard {
        os::Mutex mutex;
        std::unordered_map<std::uint64_t, Box> boxes;
        std::pair<const std::uint64_t, Box>* latest = nullptr;  // of those that are open
    };

    Shard& shard_of(std::uint64_t box) { return shards_[box % shards_.size()]; }
    // Takes the first off some sealed messages, if all of it is there.
    static std::optional<ByteView> unseal(ByteView& sealed);

    std::vector<Shard> shards_;
    std::atomic<std::uint64_t> deliveries_ = 0;
    std::atomic<std::uint64_t> first_diverted_ = 0;
    std::atomic<std::uint64_t> diverted_ = 0;
    std::atomic<AmHandler*> other_handler_ = nullptr;
};

// Keeps a new box open, for one thread at a time. It takes all that has come at once, and soon
// allocates no more.
class Inbox::Reader {
  public:
    explicit Reader(Inbox& inbox);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Unguessable.
    std::uint64_t number() const { return number_; }
    bool has_messages() const {
        return !unread_.empty() || has_news_.load(std::memory_order_acquire);
    }
    // The message lasts until the next call.
    std::optional<ByteView> take() {
        if (!has_messages()) return std::nullopt;
        if (unread_.empty()) collect();
        return unseal(unread_);
    }
    // No more will come.
    void shut();

  private:
    void collect();

    const std::uint64_t number_;
    Shard& shard_;
    Box* box_ = nullptr;
    std::atomic<bool> has_news_ = false;
    Blob collected_;
    ByteView unread_;  // of that
};

inline std::optional<ByteView> Inbox::unseal(ByteView& sealed) {
    std::size_t bytes = 0;
    if (sealed.size() < sizeof bytes) return std::nullopt;
    std::memcpy(&bytes, sealed.data(), sizeof bytes);
    if (sealed.size() - sizeof bytes < bytes) return std::nullopt;
    return std::exchange(sealed, sealed.subspan(sizeof bytes + bytes)).subspan(sizeof bytes, bytes);
}

}  // namespace farside::rma
