#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "memory/region.hpp"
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

    // Ignores what is not for a target, and what comes from a stranger.
    void serve(Rail& rail, const Message& message);
    void lose(Link link);
    void close(bool tell_guests);

  private:
    // The far end of a peer's lane.
    struct Guest {
        Link link;
        std::uint64_t cookie = 0;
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
    struct Answer {
        std::uint64_t value = 0;
        ByteView data = {};  // NOLINT(*-redundant-member-init): so that it can be left out
        int file = -1;
    };

    void welcome(Rail& rail, const Hello& hello);
    void dismiss(std::uint64_t token);
    template <typename Body>
    void answer(std::uint64_t token, const Guest& guest, const Body& request);
    static Answer apply(const Put& put, const LocalRegion& region);
    Answer apply(const Get& get, const LocalRegion& region);
    Answer apply(const Records& batch, const LocalRegion& region);
    static Answer apply(const Update& update, const LocalRegion& region);
    Answer lend(const Borrow& borrow, Exposed& exposed, std::uint64_t token,
                const Guest& guest) const;

    std::uint64_t engine_;
    Mailroom& mail_;
    Clock::duration patience_;
    std::unordered_map<std::uint64_t, Guest> guests_;     // by token
    std::unordered_map<std::uint64_t, Exposed> regions_;  // by id
    Blob gathered_;
};

}  // namespace farside::rma
