#pragma once

#include <unordered_map>

#include "rma/context.hpp"
#include "rma/initiator/part.hpp"
#include "rma/peer.hpp"
#include "rma/routing/lane_load.hpp"

namespace farside::rma {

// One of our rails, paired with one of a peer's.
struct Lane {
    // Others take a silent lane's work. One that has failed has been silent for the whole timeout.
    // Both are still asked, and are up again as soon as they answer.
    enum class State : std::uint8_t { untried, greeted, up, silent, failed };

    bool is_up() const { return state == State::up; }
    bool is_lost() const { return token != 0 && !is_up(); }
    // Whether the peer has answered on other lanes while this one stayed silent. Once could be
    // chance, as when a peer that was stopped wakes up.
    bool is_broken() const { return is_lost() && outdone >= 2; }
    // Whether the peer would take a transfer from where ours now leave.
    bool is_introduced() const { return introduced == link->endpoint->origin().serial; }

    Connection* connection = nullptr;
    RailPair pair;
    const RailInfo* rail = nullptr;
    Link* link = nullptr;  // null until it is greeted
    State state = State::untried;
    std::uint64_t cookie = 0;
    std::uint64_t token = 0;  // 0 until it has been up
    LaneLoad load;
    bool transfers = false;  // if not, it carries stripes in messages
    bool hopeless = false;   // not worth asking again

    bool heard = false;                // since the last tick
    std::uint64_t requests_heard = 0;  // by its link, at that tick
    unsigned silence = 0;              // ticks for which it has been asked in vain
    unsigned outdone = 0;              // those of them in which another lane answered
    std::uint32_t introduced = 0;      // the serial of our origin that the peer knows
    std::uint32_t introducing = 0;     // and the latest that it has been told

    // After a transfer has failed, answers alone do not bring it back for a while.
    std::uint32_t rests_until = 0;  // in ticks
    unsigned failures = 0;          // since a transfer last arrived

    // Its connection's records.
    PartList short_parts;  // that wait for the rail, and go first
    PartList bulk_parts;
    std::uint32_t stripe_ended_at = 0;  // in ticks
    unsigned refused_ticks = 0;         // since the rail last took one of those that wait
    std::uint32_t immediate_sent_at = 0;
};

// A worker's open lanes.
class LaneDirectory {
  public:
    void add(Lane& lane) { by_cookie_[lane.cookie] = &lane; }
    void remove(const Lane& lane) {
        by_cookie_.erase(lane.cookie);
        latest_ = nullptr;
    }
    // Null for a stranger's guess.
    Lane* find(std::uint64_t cookie) {
        if (latest_ != nullptr && latest_->cookie == cookie) return latest_;
        const auto found = by_cookie_.find(cookie);
        return found == by_cookie_.end() ? nullptr : latest_ = found->second;
    }

  private:
    std::unordered_map<std::uint64_t, Lane*> by_cookie_;
    Lane* latest_ = nullptr;
};

// The lanes of one connection. A lane is opened when it is first wanted, and used for as long as
// the peer answers on it. A peer that answers on none is lost.
class Lanes {
  public:
    Lanes(WorkerContext& worker, LaneDirectory& directory, Peer& peer, Connection& connection);
    Lanes(const Lanes&) = delete;
    Lanes& operator=(const Lanes&) = delete;
    ~Lanes() { close(); }

    const Peer& peer() const { return peer_; }
    std::uint64_t session() const { return session_; }
    // By the index of its pair. Null if it has not been wanted yet, and so is untried.
    const Lane* find(std::size_t pair) const { return by_pair_[pair].get(); }
    Lane& at(std::size_t pair);
    const RailInfo& rail_of(RailPair pair) const { return worker_.engine.rails[pair.ours]->info(); }
    // If not, it carries stripes in messages.
    bool has_transfers(RailPair pair) const {
        const RailInfo& rail = rail_of(pair);
        return rail.max_transfer != 0 && (!rail.lingers || by_pair_.size() == 1);
    }
    std::span<Lane* const> opened() const { return opened_; }
    bool any_up() const { return std::ranges::any_of(opened_, &Lane::is_up); }
    // Whether one is lost, and it is not known yet if the lane or the peer is at fault.
    bool any_in_doubt() const {
        return std::ranges::any_of(
            opened_, [](const Lane* lane) { return lane->is_lost() && !lane->is_broken(); });
    }
    bool was_welcomed() const { return nonce_ != 0; }
    // Rises whenever routes may have changed.
    std::uint64_t changes() const { return changes_; }

    void greet(Lane& lane);
    // Repeats the greeting.
    void ask(Lane& lane, bool behind_bulk = false);
    void on_welcome(Lane& lane, const Welcome& welcome);
    // Something has come over that lane.
    void hear(Lane& lane) {
        lane.heard = true;
        if (lane.is_lost() && (worker_.ticks >= lane.rests_until || !any_up()))
            set(lane, Lane::State::up);
    }
    // Its rail reports an error.
    void lose(Lane& lane, std::string_view why);
    void on_transfer_failed(Lane& lane);
    void on_stripe_arrived(Lane& lane, std::size_t bytes);
    // Whether no stripe has arrived since a transfer failed.
    bool is_retrying() const { return retrying_; }
    // Whether the kernel says that the peer's process, or its engine, has ended.
    bool peer_has_ended() const { return peer_has_ended_; }
    // Once a tick. Asks after the lanes that are quiet, and gives up on those that stay so.
    void check(bool expecting);

    // For what needs no answer. It goes by a lane that is up, or else by all that have been.
    void mention(Kind kind, ByteView payload = {});
    template <typename Body>
    void mention(const Body& body) {
        mention(Body::kind, encode(body, worker_.links.scratch));
    }

    // Has their rails discard what is on its way to the peer.
    void reset();
    // Gives back their links. Nothing may be sent afterwards.
    void close();

  private:
    void set(Lane& lane, Lane::State state);
    bool is_worth_asking(const Lane& lane) const;
    void count_silence(Lane& lane, bool outdone);
    void greet_more_by_ip();
    void give_up();

    WorkerContext& worker_;
    LaneDirectory& directory_;
    Peer& peer_;
    const std::uint64_t session_;
    std::uint64_t nonce_ = 0;  // the target's, for that session
    std::vector<std::uint64_t> replaces_;
    Connection& connection_;
    std::vector<std::unique_ptr<Lane>> by_pair_;
    std::vector<Lane*> opened_;
    std::uint64_t changes_ = 1;
    unsigned silence_ = 0;
    bool retrying_ = false;
    bool peer_has_ended_ = false;
    std::string last_error_;
};

}  // namespace farside::rma
