#pragma once

#include <list>

#include "rma/initiator/binding.hpp"
#include "rma/initiator/connection/send_window.hpp"
#include "rma/initiator/counters.hpp"
#include "rma/initiator/stream_state.hpp"

namespace farside::rma {

class Initiator;

// All that one worker has under way with one peer. It cuts requests into parts, and sees each part
// to its end. Each step of that has a file:
//
//   connection.cpp  the streams' queues, and the parts' lives
//   protocols.cpp   the ways to move a piece, and the choice between them
//   transfers.cpp   the ways that need no message: RDMA, and cross-memory copies
//   gpu_copies.cpp  the way between two GPUs on one host
//   notifying.cpp   notifications
//   signals.cpp     signals that leave before their data has arrived
//   posting.cpp     handing parts to the rails
//   answers.cpp     what comes back
//   leasing.cpp     leases, and keys that must be withdrawn
//   recovery.cpp    lanes that fail, and peers that do
//   short_path.hpp  a lone batch, with nothing in its way
class Connection {
  public:
    Connection(WorkerContext& worker, Initiator& initiator, Peer& peer);

    Binding& bind(RemoteRegion& region);
    // For notices, and with one more user.
    Binding& use_door();
    // For one of its users. The last destroys it.
    void let_go(Binding& binding) {
        if (--binding.users == 0) unbind(binding);
    }

    // One that goes `first` is a signal, which the target is waiting for.
    void start(Request& request, bool first);
    // Takes those that have failed out of the queue, without waiting for their turn.
    void end_failed(Flow& flow);
    bool can_signal_early(const Request& root) const;
    // For a request that could, and has no part left.
    void end_counting(Request& request) {
        counters_.give_back(std::exchange(request.early, {}).counter);
    }
    // Somebody has begun to wait for that message's answer.
    void await(std::uint64_t number);
    // Does what it can. Returns whether there is more that no event will announce.
    bool advance();

    // The lane by which a batch for that region would leave at once, or null.
    inline Lane* clear_lane(const Binding& binding) const;
    inline void send_at_once(Request& request, Lane& lane);
    // Returns false if it takes receive().
    inline bool try_take_reply(Lane& lane, const Head& head, ByteView payload);

    // Throws if the payload is malformed.
    void receive(Lane& lane, const Head& head, ByteView payload, int file);
    void on_ack(Lane& lane, const Head& head);
    // Adds nothing if the payload is not wanted.
    void place(Lane& lane, const Head& head, std::vector<os::Bytes>& places);
    void on_placed(const Head& head);
    void on_done(Part& part, std::string_view error);
    void lose(const Link& link, std::string_view why);
    void tick();

    // From now on the peer must answer, even while it has no operations.
    void watch();
    // Nobody has its peer, or a region of that, any more.
    void release();
    // With the engine. Its requests fail, and it waits for nobody.
    void close(bool tell_peer);
    // Whether it can be destroyed.
    bool is_spent() const { return released_ && state_ == State::ended && bindings_.empty(); }
    // Whether closing now would lose something that has been started.
    bool is_sending() const { return state_ == State::open && (waiting_ != 0 || !posted_.empty()); }

    // For host memory. The region has been leased.
    Path explain(Binding& binding, std::size_t bytes);

    ListHook<Connection> active;
    std::list<Connection>::iterator self;

  private:
    enum class State : std::uint8_t {
        open,
        closing,   // its peer has failed, and is asked to confirm that it applies no more
        draining,  // until the rails and the copy worker have let go
        ended,
    };
    enum class Step : std::uint8_t {
        blocked,
        partial,  // it has made a part, or may do better at its next turn
        issued,
    };
    enum class Method : std::uint8_t {
        direct,
        message,
        stripe,
        staged_stripe,
        transfer,
        copy,
        gpu_copy
    };
    // How one piece travels.
    struct Way {
        Method method = Method::message;
        const Route* route = nullptr;
        const LocalRegion* device = nullptr;  // that holds it
    };

    // short_path.hpp
    inline Part* plain_batch(std::uint64_t number);
    inline void finish_batch(Part& part);

    // connection.cpp
    void unbind(Binding& binding);
    Flow& flow_of(StreamState& stream);
    void serve_flows();
    void end(Flow& flow);
    Step take_turn(Request& request);
    void on_issued(Request& request);
    Part& new_part(Part::Type type, Request* request, Binding* binding);
    void drop_if_unheld(Part& part);
    void activate();

    // protocols.cpp
    Route::Origin host_origin() const { return {worker_.distances}; }
    Step issue(Request& request);
    Step issue_update(Request& request, Lane& lane);
    Way choose(Request& request, const Piece& piece, std::size_t whole_bytes);
    Method choose_for_buffer(const Request& request, const Route& route,
                             std::size_t whole_bytes) const;
    bool cannot_confirm_writes(const Key& key) const;
    Method choose_for_host(const Binding& binding, const Route& route, bool write,
                           std::size_t bytes, std::size_t total) const;
    void extend(Part& part, const Way& way, std::size_t most_bytes);
    Step issue_direct(Request& request);
    void copy_directly(Part& part, std::byte* mapped, Layout layout);
    Step issue_message(Request& request, Lane& lane);
    Step issue_stripe(Request& request, const Way& way);
    void stage(Part& part);

    // transfers.cpp
    Step issue_transfer(Request& request, const Way& way);
    void add_pieces_within(os::Bytes registered, Part& part, const Way& way,
                           std::size_t most_bytes) const;
    Step pin(Request& request, std::span<Lane* const> lanes);
    void start_copy(Part& part);
    Post post_transfer(Part& part, bool more);
    void split(Part& part, std::span<const Piece> pieces, std::size_t posted);

    // signals.cpp
    static bool is_in_tail(const Request& request);
    std::uint8_t counter_for(const Part& transfer);
    void review(Request& request);
    void send_early_signals();
    ByteView payload_of_signal(const Part& part);
    Step hold_back_retry(Request& root);
    void end_signal(Part& part, bool applied);

    // gpu_copies.cpp
    Step issue_gpu_copy(Request& request, const Way& way);
    void end_gpu_copy(Part& part, GpuMapping::Outcome outcome);
    void do_without_gpu_mapping(Binding& binding, const Lane& lane) const;

    // notifying.cpp
    Step issue_notice(Request& request, Notice& notice, Lane& lane);
    bool try_add_fragment(Batch& batch, Notice& notice, std::size_t bytes) const;

    // posting.cpp
    void send(Part& part, Lane& lane, bool awaited);
    void queue(Part& part);
    void unqueue(Part& part);
    bool post_waiting();
    bool post_all(PartList& parts);
    bool post(Part& part, bool more);
    [[gnu::always_inline]] Head head_of(const Part& part) const {
        return {.kind = Kind::batch,
                .prompt = part.prompt || part.has_left ? std::uint8_t{1} : std::uint8_t{0},
                .to = part.lane->token,
                .number = part.number,
                .lead = window_.lead_of(part),
                .follows = part.follows,
                .epoch = epoch_};
    }
    void note_departure(Part& part) const {
        part.has_left = true;
        part.epoch = epoch_;
        part.left_at = worker_.ticks;
    }
    Post post_message(Part& part, bool more);
    void describe(Part& part, Head& head, Outgoing& message);

    // answers.cpp
    void hear(Lane& lane, const Head& head);
    void on_welcome(Lane& lane, const Head& head, const Welcome& welcome);
    void on_reply(Part& part, ByteView payload, int file);
    void on_refusal(std::uint64_t number, const Refusal& refusal);
    Part* unanswered(std::uint64_t number);
    void take_from_window(Part& part, bool arrived);

    // leasing.cpp
    bool lease(Binding& binding);
    void on_grant(const Part& part, Grant grant, int file);
    void on_recall(const Recall& recall);
    void end_lease(Binding& binding);
    void fail(Binding& binding, const Status& cause);
    void leave_lease(Part& part, bool arrived);
    void end_transfer(Part& part);
    void on_transfer_failed(Part& part, std::string_view error);
    void blame(Request& request, Lane& lane, std::string_view error);
    void resume_withdrawals();
    void on_withdrawal_answered(Part& part, bool key_is_dead);
    void renew_leases_of_mappings();
    void put_back(Part& part);
    bool is_clean() const { return withdrawals_ == 0 && !left_in_doubt_; }

    // recovery.cpp
    Lane* quickest_lane();
    void send_again(Part& part);
    void reroute();
    void probe_stalled_lanes();
    void on_probe_answered(const Lane& lane, const Hello::Probe& probe);
    void take_back_stuck_parts();
    void give_up_on_refusals();
    static void take_back(Part& part);
    void wind_down();
    void report_loss();
    bool is_in_doubt(const Part& part) const;
    bool has_doubts();
    void abandon_parts();
    void abandon(Part& part, bool in_doubt);

    WorkerContext& worker_;
    Initiator& initiator_;
    const std::shared_ptr<Peer> peer_;
    const bool takes_lists_;  // on every lane, since a stripe may have to change lanes
    State state_ = State::open;
    Lanes lanes_;
    Routes routes_{lanes_};
    SendWindow window_;
    Counters counters_;
    std::uint16_t epoch_ = 0;
    Lane* last_lane_ = nullptr;  // that a batch took
    std::uint64_t routed_at_ = 0;

    List<Flow, &Flow::hook> flows_;  // they take turns
    std::size_t parts_ = 0;
    std::size_t waiting_ = 0;  // of those, in lanes
    PartList posted_;
    PartList paused_;

    std::list<Binding> bindings_;
    Binding* door_ = nullptr;
    std::unordered_map<std::uint64_t, Binding*> leases_;  // by id
    std::size_t withdrawals_ = 0;
    bool mapping_lacks_lease_ = false;

    bool watched_ = false;
    bool released_ = false;
    bool tells_peer_ = true;
    bool peer_has_closed_ = false;  // it applies none of our requests any more
    bool left_in_doubt_ = false;    // a transfer's packets may still land
    Clock::time_point closing_until_;
};

// For the next stripe of `rest` bytes: the lane with room that would end it first. Null if it is
// better to wait, because a full lane would end all the rest before that.
Lane* choose_lane(std::span<Lane* const> lanes, std::size_t rest);
// What a copy worker's job throws.
Status attempt(const std::function<void()>& work);
// For a fault that a target reports.
Status refusal_by(const Peer& peer, Fault fault);

}  // namespace farside::rma
