#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "rma/applier.hpp"
#include "rma/ledger.hpp"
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
    void take_letters(Addressee& addressee) { applier_.take_letters(addressee); }

    // Ignores what is not for a target, and what comes from a stranger.
    void serve(Rail& rail, const Message& message);
    bool was_called_on(const Rail& rail) const { return called_on_.contains(&rail); }
    void lose(Link link);
    // Tries again to reach the callers whose links have failed, and forgets those that stay so.
    void tick(Clock::time_point now);
    // That rail has a new endpoint.
    void announce_move(const Rail& rail, std::size_t index);
    void close(bool tell_guests);

  private:
    // One sequence of requests, over any number of lanes.
    struct Caller {
        std::uint64_t id = 0;
        std::uint64_t session = 0;
        std::map<std::uint64_t, std::uint64_t> tokens;  // by cookie
        Ledger ledger;
    };
    // The far end of a peer's lane.
    struct Guest {
        Link link;
        std::uint64_t cookie = 0;
        Caller* caller = nullptr;
        bool lost = false;  // its link has failed, and nothing has come since
    };
    struct Doubt {
        Clock::time_point last_try;
        int tries = 0;
    };
    struct Loan {
        std::uint64_t caller;
        std::uint64_t id;
        auto operator<=>(const Loan&) const = default;
    };
    struct Exposed {
        const LocalRegion* region = nullptr;
        std::map<Loan, Clock::time_point> loans;  // and when each was last granted
        std::optional<Clock::time_point> withdrawn_at;
    };

    void welcome(Rail& rail, const Hello& hello);
    void dismiss(std::uint64_t caller);
    bool all_lanes_lost(const Caller& caller) const;
    void share_out_windows();
    void take(const Request& request, const Message& message, const Guest& guest);
    void answer(const Message& request, bool again);
    void apply(const Records& batch, ByteView records, const Guest& guest);
    void confirm(const Records& batch, const Guest& guest);
    void lend(const Borrow& borrow, const Guest& guest);
    // Throws if it has been withdrawn.
    Exposed& find(std::uint64_t region);

    std::uint64_t engine_;
    Mailroom& mail_;
    Clock::duration patience_;
    std::unordered_map<std::uint64_t, Guest> guests_;     // by token
    std::unordered_map<std::uint64_t, Exposed> regions_;  // by id
    std::unordered_map<std::uint64_t, Caller> callers_;
    std::unordered_map<std::uint64_t, Doubt> out_of_reach_;  // by caller
    std::set<const Rail*> called_on_;
    std::vector<Welcome::Move> moves_;
    Applier applier_;
};

}  // namespace farside::rma
