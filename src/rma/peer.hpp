#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "rma/conversation.hpp"
#include "rma/lane_load.hpp"
#include "rma/mailroom.hpp"
#include "rma/pairing.hpp"

namespace farside::rma {

class Peer;

// One of our rails, paired with one of a peer's.
struct Lane {
    // Others take a silent lane's work. One that has failed has been silent for the whole timeout.
    // Both are still asked, and are up again as soon as they answer.
    enum class State : std::uint8_t { untried, greeted, up, silent, failed };

    Peer* peer = nullptr;
    RailPair pair;
    Link link;
    State state = State::untried;
    std::uint64_t cookie = 0;
    std::uint64_t token = 0;  // 0 until it has been up
    LaneLoad load;

    bool heard = false;      // since the last tick
    unsigned silence = 0;    // ticks for which it has been asked in vain
    unsigned outdone = 0;    // those of them in which another lane answered
    bool hopeless = false;   // not worth asking again
    bool transfers = false;  // if not, it carries stripes in messages

    bool is_up() const { return state == State::up; }
    bool is_lost() const { return token != 0 && !is_up(); }
};

// The rails that a caller has chosen for a peer, wherever the memory is. Others stand in only for
// as long as none of these works.
struct Preference {
    RailSet ours;
    RailSet theirs;

    bool operator==(const Preference&) const = default;
    Distance rate(RailPair pair) const {
        return {(ours[pair.ours] ? 0U : 1U) + (theirs[pair.theirs] ? 0U : 1U), 1};
    }
};

// What all of an engine's peers share.
struct Switchboard {
    const Address& address;
    RailList rails;
    Mailroom& mail;
    Clock::duration timeout;
    std::function<void(std::size_t rail, const std::string& warning)> on_rail_lost;
    std::unordered_map<std::uint64_t, Lane*> lanes;                   // by cookie
    std::unordered_map<std::uint64_t, std::uint64_t> failed_callers;  // by the peer's engine

    // Silence is counted in ticks, and not by the clock, so that a time in which this process was
    // stopped is held against nobody.
    Clock::duration tick() const { return std::min<Clock::duration>(timeout / 20, 500ms); }
    unsigned ticks_in_timeout() const { return static_cast<unsigned>(timeout / tick()) - 1; }
};

// Another engine, and the lanes that reach it. A lane is opened when it is first wanted, and used
// for as long as the peer answers on it. A peer that answers on none is lost.
class Peer : public std::enable_shared_from_this<Peer> {
  public:
    // Throws if no pair of rails could work.
    Peer(Switchboard& switchboard, Address address, std::string name);
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    ~Peer();

    bool is_on(const Switchboard& switchboard) const { return &switchboard == &switchboard_; }
    const Address& address() const { return address_; }
    const std::string& name() const { return name_; }
    std::span<Lane> lanes() { return lanes_; }
    std::string describe(const Lane& lane) const;
    // Changes whenever a lane does.
    std::uint64_t epoch() const { return epoch_; }

    // For a payload on any of its lanes, since a request may have to change lanes.
    std::size_t room() const { return room_; }
    std::size_t batch_room() const { return std::min(room_, largest_batch); }

    void greet(Lane& lane);
    // Repeats the greeting.
    void ask(const Lane& lane);
    void on_welcome(Lane& lane, const Welcome& welcome);
    // Something has come over that lane.
    void hear(Lane& lane) {
        lane.heard = true;
        if (lane.is_lost()) set(lane, Lane::State::up);
    }
    // Its rail reports an error.
    void lose(Lane& lane, std::string_view why);
    // Once a tick. Asks after the lanes that are quiet, and gives up on those that stay so. Returns
    // whether it needs more ticks even if we expect nothing.
    bool check_lanes(bool expecting);

    template <typename Body>
    void send(const Lane& lane, Body body, ByteView payload = {}, ByteView more = {}) {
        switchboard_.mail.send(lane.link, {lane.token, std::move(body), payload, more});
    }
    // For what needs no answer. It is dropped if no lane is up.
    template <typename Body>
    void mention(Body body) {
        const auto lane = std::ranges::find_if(lanes_, &Lane::is_up);
        if (lane != lanes_.end()) send(*lane, std::move(body));
    }

    // Once this is a failure, it stays one.
    const Status& status() const { return status_; }
    void fail(std::string_view why);

    std::unique_ptr<const Preference> preference;  // if null, distances decide

    // It goes after those that overtake, and before all others.
    void queue_first(std::shared_ptr<Operation> operation) {
        queue.insert(std::ranges::find_if_not(queue, &Operation::overtakes), std::move(operation));
    }

    // The initiator's records.
    recycled::Deque<std::shared_ptr<Operation>> queue;
    Conversation conversation;
    Lane* last_lane = nullptr;                                 // that a request took
    std::unordered_map<std::uint64_t, RemoteRegion*> regions;  // by loan
    std::size_t transfers = 0;
    std::uint64_t rerouted_at_epoch = 0;
    bool active = false;
    bool tended = false;
    bool used_since_tick = false;
    bool watched = false;  // an answer is always expected

  private:
    void set(Lane& lane, Lane::State state);
    bool resolve(Lane& lane);
    void count_silence(Lane& lane, bool outdone);
    void give_up();

    Switchboard& switchboard_;
    Address address_;
    std::string name_;
    std::uint64_t caller_;
    std::uint64_t replaces_ = 0;
    std::uint64_t session_ = 0;
    std::vector<Lane> lanes_;
    std::size_t room_ = largest_message - Message::overhead;
    std::uint64_t epoch_ = 1;
    unsigned silence_ = 0;
    unsigned ticks_ = 0;
    std::string last_error_;
    Status status_;
};

}  // namespace farside::rma
