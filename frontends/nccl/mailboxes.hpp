#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "nccl/bundle.hpp"
#include "os/mutex.hpp"

namespace farside::nccl {

class Mailbox;

// Sorts letters into the boxes that are open. It refuses a Call for any other, and drops the rest.
class Mailboxes {
  public:
    void sort(ByteView bundle);
    // The caller with that box will get no Answer, so its Knocks are refused.
    void turn_away(std::uint64_t box);

  private:
    friend class Mailbox;

    // There are many, so that workers seldom meet at one.
    struct alignas(64) Shard {
        os::Mutex mutex;
        std::unordered_map<std::uint64_t, Mailbox*> open;
        Mailbox* latest = nullptr;  // of those
    };

    Shard& shard_of(std::uint64_t box) { return shards_[box % shards_.size()]; }
    void answer_knock(ByteView text);

    std::array<Shard, 256> shards_;
    std::mutex mutex_;
    std::deque<std::uint64_t> turned_away_;  // the latest
};

// One listener's or connection's letters, until it reads them.
class Mailbox {
  public:
    explicit Mailbox(Mailboxes& all);
    Mailbox(const Mailbox&) = delete;
    Mailbox& operator=(const Mailbox&) = delete;
    ~Mailbox() { shut(); }

    // Unguessable.
    std::uint64_t number() const { return number_; }
    bool has_letters() const { return !unread_.empty() || any_.load(std::memory_order_acquire); }
    // The text lasts until the next call.
    std::optional<ByteView> take() {
        if (!has_letters()) return std::nullopt;
        if (unread_.empty()) collect();
        return Addressed::take_from(unread_).text;
    }
    // No more will come.
    void shut();

  private:
    friend class Mailboxes;

    void collect();

    const std::uint64_t number_;
    Mailboxes::Shard& shard_;
    std::array<Bundle, 2> bundles_;
    std::size_t filling_ = 0;  // that one is under the shard's lock, and the other is being read
    std::atomic<bool> any_ = false;
    ByteView unread_;
};

}  // namespace farside::nccl
