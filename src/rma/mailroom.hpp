#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "rma/buffer.hpp"
#include "rma/messages.hpp"
#include "transport/rail.hpp"

namespace farside::rma {

struct Link {
    Rail* rail = nullptr;
    Destination destination = 0;

    auto operator<=>(const Link&) const = default;
};

// Sends messages, and holds those that a rail cannot take yet. One link never holds up another.
class Mailroom {
  public:
    // A link that takes nothing for that long is lost.
    explicit Mailroom(Clock::duration patience) : patience_(patience) {}

    // A failure comes later, as an event.
    void send(Link link, Message message, int file = -1);

    // Adds a request to the receipt that the link's next message will carry.
    void owe_receipt(Link link, std::uint64_t cookie, std::uint64_t request);
    void send_receipt(Link link);
    // Sends them all, if some have been owed since that time.
    void send_receipts(Clock::time_point owed_since = Clock::time_point::max());
    bool owes_receipts() const { return !receipts_.empty(); }
    void advertise(std::uint8_t window) { window_ = window; }

    // Returns whether anything happened.
    bool retry(RailEvents& events);
    void forget(Link link);

    bool holds_any_for(Link link) const { return backlogs_.contains(link); }
    // Whether messages are held, apart from those on links that have been stuck for long.
    bool busy() const;

  private:
    struct Parcel {
        Buffer bytes;
        os::Fd file;
    };
    struct Backlog {
        recycled::Deque<Parcel> parcels;
        Clock::time_point last_moved = Clock::now();
        Clock::time_point next_try;
    };

    bool hand_over(Link link, Parts message, int file);
    bool retry(Link link, Backlog& backlog, Clock::time_point now);

    Clock::duration patience_;
    Blob heading_;
    std::uint8_t window_ = Request::widest_window;
    recycled::Map<Link, Receipt> receipts_;
    Clock::time_point owing_since_;
    recycled::Map<Link, Backlog> backlogs_;
    Clock::time_point next_try_;  // of any
    std::map<Link, std::string> lost_;
};

}  // namespace farside::rma
