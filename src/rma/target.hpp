#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "rma/applier.hpp"
#include "rma/mailroom.hpp"

namespace farside::rma {

// The side of an engine that peers reach. It applies their messages to its regions, and trusts
// nothing in them.
class Target {
  public:
    // A borrower gets `patience` to give a loan back.
    Target(std::uint64_t engine, Mailroom& mail, Clock::duration patience)
        : engine_(engine), mail_(mail), patience_(patience) {}

    void expose(const LocalRegion& region);
    // Refuses the region's key from now on, and recalls its loans.
    void withdraw(const LocalRegion& region);
    // Whether a peer may still reach a withdrawn region without us.
    bool still_lent(const LocalRegion& region) const;
    void forget(const LocalRegion& region) { regions_.erase(region.key.region); }
    void take_letters(Inbox& inbox) { applier_.take_letters(inbox); }

    // Ignores what is not for a target, and what comes from a stranger.
    void serve(Rail& rail, const Message& message);
    void lose(Link link);
    void close(bool tell_guests);

  private:
    // One sequence of requests, over any number of lanes.
    struct Caller {
        std::size_t lanes = 0;
        std::uint64_t next = 0;
        std::map<std::uint64_t, Blob> early;  // messages that have overtaken that one
    };
    // The far end of a peer's lane.
    struct Guest {
        Link link;
        std::uint64_t cookie = 0;
        std::uint64_t caller = 0;
    };
    struct Loan {
        std::uint64_t token;
        std::uint64_t id;
        auto operator<=>(const Loan&) const = default;
    };
    struct Exposed {
        const LocalRegion* region = nullptr;
        std::map<Loan, Clock::time_point> loans;  // and when each was last granted
        std::optional<Clock::time_point> withdrawn_at;
    };

    void welcome(Rail& rail, const Hello& hello);
    void dismiss(std::uint64_t token);
    void share_out_windows();
    void answer_in_turn(Caller& caller, std::uint64_t number, const Message& message);
    void answer(const Message& request);
    void apply(const Records& batch, const Guest& guest);
    void lend(const Borrow& borrow, std::uint64_t token, const Guest& guest);
    // Throws if it has been withdrawn.
    Exposed& find(std::uint64_t region);

    std::uint64_t engine_;
    Mailroom& mail_;
    Clock::duration patience_;
    std::unordered_map<std::uint64_t, Guest> guests_;     // by token
    std::unordered_map<std::uint64_t, Exposed> regions_;  // by id
    std::unordered_map<std::uint64_t, Caller> callers_;
    Applier applier_;
};

}  // namespace farside::rma
