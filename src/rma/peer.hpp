#pragma once

#include <deque>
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
    // A silent lane may yet answer, but others are tried meanwhile.
    enum class State : std::uint8_t { untried, greeted, silent, up, failed };

    Peer* peer = nullptr;
    RailPair pair;
    Link link;
    State state = State::untried;
    Clock::time_point greeted_at;
    std::uint64_t cookie = 0;
    std::uint64_t token = 0;
    std::size_t max_message = 0;
    LaneLoad load;
};

// What all of an engine's peers share.
struct Switchboard {
    const Address& address;
    RailList rails;
    Mailroom& mail;
    Clock::duration timeout;
    std::unordered_map<std::uint64_t, Lane*> lanes;  // by cookie
};

// Another engine, and the lanes that reach it. A lane is opened when it is first wanted, and used
// once the peer has answered on it.
class Peer : public std::enable_shared_from_this<Peer> {
  public:
    // Throws if no pair of rails could work.
    Peer(Switchboard& board, Address address, std::string name);
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    ~Peer();

    bool is_on(const Switchboard& board) const { return &board == &board_; }
    const Address& address() const { return address_; }
    const std::string& name() const { return name_; }
    std::span<Lane> lanes() { return lanes_; }
    std::string describe(const Lane& lane) const;
    // Changes whenever a lane does.
    std::uint64_t epoch() const { return epoch_; }

    void greet(Lane& lane);
    void on_welcome(Lane& lane, std::uint64_t token);
    // Losing a lane that was in use is the end of the peer.
    void lose(Lane& lane, std::string_view why);
    // Gives up on lanes that do not answer.
    void check_deadlines();

    template <typename Body>
    void send(const Lane& lane, Body body) {
        board_.mail.send(lane.link, {lane.token, std::move(body)});
    }

    // Once this is a failure, it stays one.
    const Status& status() const { return status_; }
    void fail(std::string_view why);

    // The initiator's records.
    std::deque<std::shared_ptr<Operation>> queue;
    Conversation conversation;
    const Lane* last_lane = nullptr;                           // that a request took
    std::unordered_map<std::uint64_t, RemoteRegion*> regions;  // by loan
    bool active = false;

  private:
    void set(Lane& lane, Lane::State state);
    bool any_lane(Lane::State state) const;

    Switchboard& board_;
    Address address_;
    std::string name_;
    std::uint64_t caller_;
    std::vector<Lane> lanes_;
    std::vector<Lane*> unanswered_;
    std::uint64_t epoch_ = 1;
    Status status_;
};

}  // namespace farside::rma
