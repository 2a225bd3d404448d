#pragma once

#include <list>
#include <map>
#include <set>

#include "memory/region.hpp"
#include "rma/target/session.hpp"

namespace farside::rma {

// Who may reach an engine's regions without its CPU, and how that is ended.
//
// A lease is recalled before its key goes, which spares its holder an error. Safety does not depend
// on that: unless every holder has said that its transfers are over, the key itself is withdrawn.
// Any thread may use this.
class Leases {
  public:
    // A holder gets `patience` to answer a recall.
    Leases(RailList rails, Clock::duration patience, Fallbacks& fallbacks)
        : rails_(rails), patience_(patience), fallbacks_(fallbacks) {}

    void expose(const LocalRegion& region);
    // Grants no more leases of it, and recalls those that there are.
    void begin_revoke(const LocalRegion& region, Clock::time_point now);
    // Returns true, once, when no peer can reach it any more. This may block.
    bool try_finish_revoke(const LocalRegion& region, Clock::time_point now);
    // Nobody will be heard any more.
    void stop_waiting() { waits_ = false; }

    // Throws if there is no such region, or if the key has been altered.
    Grant grant(const std::shared_ptr<Session>& session, const LeaseRequest& request,
                bool within_host);
    void give_back(const Session& session, const GiveBack& back);
    // Takes back all its leases. They are `clean` as in a Goodbye.
    void take_all_from(Session& session, bool clean);

    // Starts on it, unless that has been done. Returns whether the key is dead.
    bool withdraw(const Withdraw& request);
    bool is_withdrawing() const { return is_withdrawing_.load(); }
    // Takes withdrawals a step further. This may block.
    void advance(Clock::time_point now);

    // Rises when there are new recalls.
    std::uint64_t recalls_made() const { return recalls_made_.load(std::memory_order_relaxed); }
    // Those that are unanswered, with the id of each one's session.
    std::multimap<std::uint64_t, Recall> recalls();

  private:
    struct Lease {
        std::shared_ptr<Session> session;
        std::shared_ptr<shm::Gate> gate;  // null unless its holder is on this host
        bool recalled = false;
    };
    struct Exposure {
        const LocalRegion* region = nullptr;
        std::map<std::pair<std::uint64_t, std::uint64_t>, Lease> leases;  // by session, and id
        std::optional<Clock::time_point> revoked_at;
        bool tainted = false;  // a transfer may outlast its lease
    };
    struct Withdrawal {
        std::shared_ptr<Registration> registration;
        std::size_t rail = 0;
        std::uint64_t key = 0;
        bool busy = false;                  // a thread is at it
        std::shared_ptr<RailMemory> dying;  // null until its successor is in place
        Clock::time_point recalled_at;
    };

    bool cut_off_holders(Exposure& exposure, Clock::time_point now);
    bool start_withdrawal(const std::shared_ptr<Registration>& registration, std::size_t rail,
                          std::optional<std::uint64_t> key);
    void replace_key(std::unique_lock<std::mutex>& lock, Withdrawal& withdrawal,
                     Clock::time_point now);
    bool awaits_holders(const Withdrawal& withdrawal, Clock::time_point now) const;
    void recall(std::uint64_t region, Exposure& exposure);

    const RailList rails_;
    const Clock::duration patience_;
    Fallbacks& fallbacks_;
    std::atomic<bool> waits_ = true;
    std::atomic<bool> is_withdrawing_ = false;
    std::atomic<std::uint64_t> recalls_made_ = 0;

    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Exposure> exposures_;  // by region
    std::set<std::uint64_t> leased_;                         // those that may have leases
    std::set<std::uint64_t> recalling_;
    std::list<Withdrawal> withdrawals_;
};

}  // namespace farside::rma
