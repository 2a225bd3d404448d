#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "rma/am_handler.hpp"
#include "rma/wire/buffer.hpp"

namespace farside::nccl {

class Mailbox;

// Sorts letters into the boxes that are open. It refuses a Call for any other, and drops the rest.
class Mailboxes final : public rma::AmHandler {
  public:
    void deliver(std::uint64_t box, ByteView text) override;
    // The caller with that box will get no Answer, so its Knocks are refused.
    void turn_away(std::uint64_t box);

  private:
    friend class Mailbox;

    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Mailbox*> open_;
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
    std::optional<rma::Buffer> take();
    // No more will come.
    void shut();

  private:
    friend class Mailboxes;

    Mailboxes& all_;
    const std::uint64_t number_;
    recycled::Deque<rma::Buffer> letters_;
    std::atomic<bool> any_ = false;
};

}  // namespace farside::nccl
