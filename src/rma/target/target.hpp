#pragma once

#include <unordered_map>

#include "rma/context.hpp"
#include "rma/target/responder.hpp"

namespace farside::rma {

// The side of a worker that peers reach. It opens and closes their lanes, and hands their requests
// to a Responder. It trusts nothing in a message, and ignores those of strangers.
class Target {
  public:
    explicit Target(WorkerContext& worker) : worker_(worker), responder_(worker, lanes_) {}

    // Throws if the payload is malformed.
    void serve(std::size_t rail, const Head& head, ByteView payload);
    // The same for a batch.
    [[gnu::always_inline]] void serve_batch(const Head& head, ByteView records) {
        InboundLane* const lane = lanes_.find(head.to);
        if (lane == nullptr) return;
        const std::scoped_lock lock(lane->session->lock);
        hear(*lane);
        if (accepts(*lane, head) && !responder_.try_serve_single(*lane, head, records))
            responder_.serve(*lane, head, records);
    }
    // As the responder's.
    void place(const Head& head, std::size_t arrived, std::vector<os::Bytes>& places);
    void on_placed(const Head& head);
    // Comes before any other event, and after each poll.
    void end_placing() {
        if (placing_) placing_.unlock();
    }
    void on_immediate(std::uint32_t data);

    void lose(const Link& link);
    void advance() {
        if (worker_.engine.leases.recalls_made() != recalls_sent_) send_recalls();
        responder_.advance();
    }
    bool needs_polling() const { return responder_.is_withdrawing(); }
    // Asks after lanes that have long been quiet, and drops those that stay so.
    void tick();

    void refuse_all() { refuses_ = true; }
    // After that, and once no job is left.
    void say_closed();

    std::size_t lanes() const { return lanes_.size(); }

  private:
    void greet(std::size_t rail, const Hello& hello);
    bool close_sessions(const std::vector<std::uint64_t>& ids) const;
    InboundLane* open_lane(std::size_t rail, const Hello& hello);
    void admit_origin(InboundLane& lane, const Hello& hello);
    void welcome(const InboundLane& lane, Hello::Probe probe, bool wants_hello = false);
    bool accepts(const InboundLane& lane, const Head& request) {
        if (lane.session->closed || refuses_) return false;
        if (request.epoch == lane.session->epoch) return true;
        welcome(lane, {.origin = lane.origin_serial});
        return false;
    }
    // The clock is read here, since this process may have been stopped since its poll began.
    void hear(InboundLane& lane) {
        lane.quiet_ticks = 0;
        lane.session->hear(worker_.read_clock());
    }
    void end(Session& session, bool clean) const;
    bool has_outlived_use(InboundLane& lane);
    void send_recalls();

    WorkerContext& worker_;
    InboundLanes lanes_;
    std::unordered_map<std::uint64_t, std::uint64_t> tokens_;  // by cookie
    Responder responder_;
    // While a rail fills a place, another worker must not apply the same request, or close its
    // session.
    std::unique_lock<os::SpinLock> placing_;
    std::uint64_t recalls_sent_ = 0;
    bool refuses_ = false;
};

}  // namespace farside::rma
