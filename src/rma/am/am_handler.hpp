#pragma once

#include <cstdint>

#include "base/codec.hpp"

namespace farside::rma {

// Takes the active messages that peers send, those of each stream in order.
class AmHandler {
  public:
    // Runs under a worker's lock, and on several threads at once, so it must be brief. To refuse a
    // message, and the rest of its batch, it throws.
    virtual void deliver(std::uint64_t box, ByteView text) = 0;
    // For messages that the handler holds back. A progress thread calls it under no lock, between
    // 10 and 200 times a second. It must not wait.
    virtual void send_overdue() {}
    // Whether its senders ask for an ack when they need one. If so, a lone message's ack waits for
    // a ride until the next tick, which spares both sides a wake-up.
    virtual bool acks_may_wait() const { return false; }

  protected:
    AmHandler() = default;
    AmHandler(const AmHandler&) = default;
    AmHandler& operator=(const AmHandler&) = default;
    ~AmHandler() = default;
};

}  // namespace farside::rma
