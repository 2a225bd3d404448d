#pragma once

#include "base/slab.hpp"
#include "rma/initiator/connection/connection.hpp"

namespace farside::rma {

// The side of a worker that reaches out. It owns the streams' states, the connections and the
// slabs, and takes each request from its stream to its connection, and from there to its end.
//
// An event only notes what it has made possible, and advance() then does that. So no step runs
// inside another.
class Initiator {
  public:
    // A request counts once towards its stream's bound, and once more for each of these that it
    // holds.
    static constexpr std::size_t bytes_per_weight = 4 * KiB;

    explicit Initiator(WorkerContext& worker) : worker_(worker) {}

    StreamState& new_stream(Fencing fencing);
    // These three are for when no caller has the object any more.
    void release(StreamState& stream);
    void release(RemoteRegion& region) const;
    void release(Peer& peer) const;

    Connection& connection_to(Peer& peer);
    // With one more user.
    Binding& use(RemoteRegion& region) {
        Binding* const known = region.bindings[worker_.index];
        Binding& binding = known != nullptr ? *known : bind(region);
        ++binding.users;
        return binding;
    }

    // An open batch, with nothing in it yet.
    [[gnu::always_inline]] Request& new_batch(StreamState& stream, RemoteRegion& region) {
        Request& request = new_request(stream);
        request.state = Request::State::open;
        request.is_batch = true;
        request.binding = &use(region);
        request.raise(Ticket::source_free_flag);
        request.batch = &parts.take();
        request.batch->batch.reset(region.batch_room(), worker_.pool);
        return request;
    }
    // It has yet to be added to the stream. With a `refusal`, it only fails in its turn.
    Request& new_operation(StreamState& stream, Work&& work, const Status& refusal);
    Request& new_group(StreamState& stream, std::vector<Work>&& works);
    // These take a ticket's id.
    void cancel(std::uint64_t id);
    void watch(const StreamState& stream, std::uint64_t id, std::uint64_t tag);
    Ticket ticket_of(std::uint64_t id) const {
        return {&requests_.at(Ticket::index_in(id)).stamp, id};
    }

    // Starts whatever the stream lets go.
    void start_ready(StreamState& stream) {
        while (Request* const request = stream.sequence.next_ready()) start(*request);
        if (stream.sequence.held()) begin_flush(stream);
    }
    // Has its requests answered promptly, since somebody waits for them.
    static void begin_flush(StreamState& stream);
    // Returns whether anything has happened since it last returned.
    bool advance() {
        if (needs_polling()) serve();
        return moved && std::exchange(moved, false);
    }
    // Whether it has more to do than wait for events.
    bool needs_polling() const { return !active_.empty() || !ready_.empty() || !signals_.empty(); }
    bool has_posted() const { return posted != 0; }
    std::size_t requests() const { return requests_.taken(); }
    // Whether one of those is unfinished, apart from background streams'.
    bool busy() const;

    // These ignore what comes from a stranger. Throws if the payload is malformed.
    void receive(const Head& head, ByteView payload, int file) {
        if (Lane* const lane = lanes.find(head.to))
            lane->connection->receive(*lane, head, payload, file);
    }
    void on_ack(const Head& head) {
        if (Lane* const lane = lanes.find(head.ack_cookie)) lane->connection->on_ack(*lane, head);
    }
    void place(const Head& head, std::vector<os::Bytes>& places);
    void on_placed(const Head& head);
    void lose(const Link& link, std::string_view why);
    void tick();

    bool is_sending() const { return std::ranges::any_of(connections_, &Connection::is_sending); }
    // Fails every peer, and those that come later.
    void close(bool tell_peers);
    std::size_t connections() const { return connections_.size(); }

    // The rest is for its connections.
    void activate(Connection& connection) {
        if (!active_.contains(connection)) active_.push_back(connection);
    }
    // For a request that has been issued, and has no part left.
    void settle(Request& request);
    // For one that has left its stream's sequence.
    inline void retire(Request& request);

    LaneDirectory lanes;
    Slab<Part> parts;
    Slab<Flow> flows;
    std::size_t posted = 0;  // parts that rails hold
    bool moved = false;

  private:
    Request& new_request(StreamState& stream) {
        Request& request = requests_.take();
        request.stream = &stream;
        request.fenced = request.prompt = false;
        return request;
    }
    Binding& bind(RemoteRegion& region);
    void find_devices(Request& request) const;
    void start(Request& request) {
        if (request.binding == nullptr) {
            start_members(request);
        } else {
            request.binding->connection.start(request, false);
        }
    }
    static void allow_early_signal(Request& root, std::span<Request* const> puts);
    void start_members(Request& leader);
    void end_member(Request& member);
    void add_notice(Request& request, Notice& notice);
    void report_end(const StreamState& stream, Request& request);
    void clear_operation(Request& request);
    void serve();

    WorkerContext& worker_;
    Slab<Request> requests_;
    std::list<StreamState> streams_;
    std::list<Connection> connections_;
    List<Connection, &Connection::active> active_;
    List<StreamState, &StreamState::ready> ready_;  // a fence may have opened, or it may go
    RequestQueue signals_;                          // whose data has arrived
    struct Watch {
        std::uint64_t id;
        std::uint64_t tag;
    };
    std::multimap<const Request*, Watch> watches_;
    bool closed_ = false;
};

}  // namespace farside::rma
