#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "memory/region.hpp"
#include "rma/remote_region.hpp"
#include "rma/stream.hpp"

namespace farside::rma {

// The side of an engine that reaches out. It takes each operation from its stream to its end.
// initiator.cpp has the queues and the events, and protocols.cpp the ways to move data.
class Initiator {
  public:
    Initiator(Switchboard& board, Registrar& registrar) : board_(board), registrar_(registrar) {}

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

    void drop(Peer& peer, std::string_view why);
    // Fails every peer.
    void close();
    // Ends even the transfers that rails still hold. No rail may be polled afterwards.
    void abandon_transfers();

    // For host memory. The region has been borrowed.
    Path explain(RemoteRegion& region, std::size_t bytes, bool is_atomic);

  private:
    // A transfer that has yet to end.
    struct Flight {
        std::shared_ptr<Operation> operation;
        Lane* lane = nullptr;
        std::size_t bytes = 0;
        std::shared_ptr<Registration> local;
    };

    void start(const std::shared_ptr<Operation>& operation);
    void activate(Peer& peer);
    void advance(Peer& peer);
    void abandon_requests(Peer& peer);
    void settle(const std::shared_ptr<Operation>& operation);
    void on_answer(Peer& peer, const Reply& reply, const os::Fd& file);
    void end_part(const std::shared_ptr<Operation>& operation, const Status& status);
    void launch(const std::shared_ptr<Operation>& operation, Lane& lane, std::size_t bytes);
    void land(std::uint64_t serial, const Status& status);

    // Each returns whether the operation is now wholly issued, and throws if it fails.
    bool issue(const std::shared_ptr<Operation>& operation);
    bool issue_messages(const std::shared_ptr<Operation>& operation, Lane& lane);
    bool issue_transfers(const std::shared_ptr<Operation>& operation, const Route& route);
    static bool borrow(RemoteRegion& region, const Route& route);

    // The peer's conversation has room.
    void send(const std::shared_ptr<Operation>& operation, Batch& batch, Lane& lane);
    static void remind(Peer& peer);
    bool register_buffer(Operation& operation, os::Bytes buffer, os::Bytes chunk);
    Route::Origin origin_of(const Operation& operation) const;

    Switchboard& board_;
    Registrar& registrar_;
    std::vector<std::shared_ptr<Peer>> active_;  // those with something to send
    std::unordered_map<std::uint64_t, Flight> flights_;
    std::uint64_t next_serial_ = 0;
    std::size_t operations_ = 0;  // started, and not done
    bool closed_ = false;
    bool moved_ = false;
};

}  // namespace farside::rma
