#pragma once

#include <memory>
#include <set>
#include <vector>

#include "memory/region.hpp"
#include "rma/remote_region.hpp"
#include "rma/stream.hpp"

namespace farside::rma {

// The side of an engine that reaches out. It takes each operation from its stream to its end.
// initiator.cpp has the queues and the events, protocols.cpp the ways to move data, and
// recovery.cpp what happens when lanes fail.
class Initiator {
  public:
    Initiator(Switchboard& switchboard, Registrar& registrar)
        : switchboard_(switchboard), registrar_(registrar) {}

    // Queues whatever the stream lets go.
    void start_ready(Stream& stream);
    // Has its operations answered promptly, since somebody waits for them.
    void hurry(Stream& stream);
    // Issues what it can. Returns whether anything happened.
    bool advance();
    bool busy() const { return operations_ != 0; }
    // Whether it has more to do than wait for answers.
    bool needs_polling() const { return !active_.empty() || !flights_.empty(); }

    // Ignores what is not for an initiator, and what comes from a stranger.
    void receive(const Message& message, const os::Fd& file);
    void on_transfer(std::uint64_t serial, std::string_view error);
    void lose(Link link, std::string_view why);

    // Once a Switchboard::tick(). Returns the rails that have held a transfer for too long.
    std::set<std::size_t> tick();
    // The rail has a new endpoint, which peers must know before its lanes carry anything.
    void greet_again(const Rail& rail);
    // From now on the peer must answer, even while it has no operations.
    void watch(Peer& peer);

    void drop(Peer& peer);
    // Fails every peer.
    void close(bool tell_peers);
    // Ends even the transfers that rails still hold. No rail may be polled afterwards.
    void abandon_transfers();

    // For host memory. The region has been borrowed.
    Path explain(RemoteRegion& region, std::size_t bytes);

  private:
    // A transfer that has yet to end.
    struct Flight {
        std::shared_ptr<Operation> operation;
        Lane* lane = nullptr;
        Piece stripe{};
        std::shared_ptr<Registration> local;
        Status failure;      // its rail has let go of it
        unsigned ticks = 0;  // since that, or since its lane last got anywhere
        std::size_t lanes_progress = 0;
        std::size_t lanes_progress_at_launch = lanes_progress;
    };

    void start(const std::shared_ptr<Operation>& operation);
    void activate(Peer& peer);
    void advance(Peer& peer);
    void abandon_requests(Peer& peer);
    void settle(const std::shared_ptr<Operation>& operation);
    void hear(Lane& lane, std::size_t window);
    void on_answer(Peer& peer, const Reply& reply, ByteView fetched, const os::Fd& file);
    void end_part(const std::shared_ptr<Operation>& operation, const Status& status);
    void launch(const std::shared_ptr<Operation>& operation, Lane& lane, const Piece& stripe);
    void land(std::uint64_t serial, const Status& status);

    // Each returns whether the operation is now wholly issued, and throws if it fails.
    bool issue(const std::shared_ptr<Operation>& operation);
    bool issue_data(const std::shared_ptr<Operation>& operation, const Route& route,
                    bool from_device);
    bool issue_messages(const std::shared_ptr<Operation>& operation, Lane& lane);
    bool issue_transfers(const std::shared_ptr<Operation>& operation, const Route& route);
    bool issue_stripes(const std::shared_ptr<Operation>& operation, const Route& route);
    bool borrow(RemoteRegion& region, const Route& route);
    Post post(Operation& operation, Lane& lane, const Piece& stripe, bool registered) const;

    // The peer's conversation has room.
    void send(Conversation::Pending request, Lane& lane);
    static void transmit(std::uint64_t number, const Conversation::Pending& request, bool prompt);
    void remind(Peer& peer);
    bool register_buffer(Operation& operation, os::Bytes buffer, os::Bytes chunk);
    Route::Origin origin_of(const Operation& operation) const;

    // Returns whether it needs more ticks.
    bool tend(Peer& peer);
    // Null if none is up. It also greets those that might do.
    Lane* quickest_lane(Peer& peer) const;
    void send_again(Peer& peer, bool stalled) const;
    void issue_again(std::uint64_t serial);
    // For a transfer that has failed: whether it is time to stop trying.
    bool keeps_failing(Operation& operation) const;

    Switchboard& switchboard_;
    Registrar& registrar_;
    std::vector<std::shared_ptr<Peer>> active_;     // those with something to send
    recycled::Vector<std::weak_ptr<Peer>> tended_;  // those that get ticks
    recycled::HashMap<std::uint64_t, Flight> flights_;
    std::uint64_t next_serial_ = 0;
    std::size_t operations_ = 0;  // started, and not done
    bool closed_ = false;
    bool moved_ = false;
};

}  // namespace farside::rma
