#include "rma/target/target.hpp"

#include "base/error.hpp"

namespace farside::rma {
namespace {

// An initiator with nothing to ask is silent, so only questions show that it has gone.
constexpr unsigned timeouts_until_asked = 6;
constexpr unsigned timeouts_until_dropped = 10;
// The outlets of a peer that may have transfers under way.
constexpr std::size_t most_origins = 8;

}  // namespace

void Target::serve(std::size_t rail, const Head& head, ByteView payload) {
    if (head.kind == Kind::hello) {
        if (head.to == worker_.engine.address.engine && !refuses_)
            greet(rail, decode<Hello>(payload));
        return;
    }
    InboundLane* const lane = lanes_.find(head.to);
    if (lane == nullptr) return;
    Session& session = *lane->session;
    std::unique_lock lock(session.lock);
    hear(*lane);
    if (head.is_request()) {
        if (accepts(*lane, head)) responder_.serve(*lane, head, payload);
    } else if (head.kind == Kind::give_back) {
        worker_.engine.leases.give_back(session, decode<GiveBack>(payload));
    } else if (head.kind == Kind::close) {
        session.closed = true;
        if (session.running == 0)
            worker_.links.send(*lane->link, Head::of(Kind::closed, lane->cookie));
    } else {
        const bool clean = decode<Goodbye>(payload).clean;
        lock.unlock();
        end(session, clean);
    }
}

void Target::place(const Head& head, std::size_t arrived, std::vector<os::Bytes>& places) {
    InboundLane* const lane = lanes_.find(head.to);
    if (lane == nullptr) return;
    placing_ = std::unique_lock(lane->session->lock);
    hear(*lane);
    if (accepts(*lane, head)) responder_.place(*lane, head, arrived, places);
}

void Target::on_placed(const Head& head) {
    responder_.on_placed(*lanes_.find(head.to), head);
    end_placing();
}

void Target::on_immediate(std::uint32_t data) {
    InboundLane* const lane = lanes_.find_short(data);
    if (lane == nullptr) return;
    const std::scoped_lock lock(lane->session->lock);
    hear(*lane);
    if (!lane->session->closed && !refuses_) responder_.count(*lane, data % counters_per_session);
}

// The initiator asks again at each tick, so a failure here that passes costs it only that.
void Target::greet(std::size_t rail, const Hello& hello) {
    if (!close_sessions(hello.replaces)) return;
    InboundLane* lane = nullptr;
    try {
        lane = open_lane(rail, hello);
        if (lane == nullptr) return;
        admit_origin(*lane, hello);
    } catch (const std::exception& error) {
        worker_.warn(rail, fmt::format("cannot accept a peer: {}", error.what()).c_str());
        // If the answer has a way back, the peer need not wait in vain.
        if (lane != nullptr)
            worker_.links.send(*lane->link, Head::of(Kind::turned_away, lane->cookie));
        return;
    }
    const std::scoped_lock lock(lane->session->lock);
    hear(*lane);
    if (!lane->session->closed) {
        welcome(*lane, hello.probe);
    } else if (lane->session->running == 0) {
        worker_.links.send(*lane->link, Head::of(Kind::closed, lane->cookie));
    }
}

// Their leases stay, since their transfers may still be under way. Returns whether all their
// requests have ended.
bool Target::close_sessions(const std::vector<std::uint64_t>& ids) const {
    bool ended = true;
    for (const std::uint64_t id : ids) {
        const std::shared_ptr<Session> session = worker_.engine.sessions.find(id);
        if (!session) continue;
        const std::scoped_lock lock(session->lock);
        session->closed = true;
        ended = ended && session->running == 0;
    }
    return ended;
}

// Null if the cookie is another session's.
InboundLane* Target::open_lane(std::size_t rail, const Hello& hello) {
    if (const auto known = tokens_.find(hello.cookie); known != tokens_.end()) {
        InboundLane* const lane = lanes_.find(known->second);
        return lane->session->id == hello.session && lane->link->rail == rail ? lane : nullptr;
    }
    EngineContext& engine = worker_.engine;
    std::uint64_t token = engine.runtime.random();
    while (lanes_.find_short(immediate_for(token)) != nullptr) token = engine.runtime.random();
    const auto fresh = std::make_shared<Session>(hello.session, engine.runtime.random(),
                                                 std::chrono::milliseconds(hello.timeout_ms),
                                                 worker_.read_clock());
    Link& link = worker_.open_link(rail, hello.endpoint);

    InboundLane& lane = lanes_.add(token);
    lane.token = tokens_[hello.cookie] = token;
    lane.cookie = hello.cookie;
    lane.link = &link;
    lane.session = engine.sessions.join(fresh);
    engine.called_on.at(rail) = true;
    worker_.links.advertise(engine.sessions.window());
    return &lane;
}

// Some NICs take transfers only from those in their address vector.
void Target::admit_origin(InboundLane& lane, const Hello& hello) {
    if (hello.probe.origin <= lane.origin_serial) return;
    lane.origins.push_back(&worker_.open_link(lane.link->rail, hello.origin));
    lane.origin_serial = hello.probe.origin;
    if (lane.origins.size() <= most_origins) return;
    Links::release(*lane.origins.front());
    lane.origins.erase(lane.origins.begin());
}

void Target::welcome(const InboundLane& lane, Hello::Probe probe, bool wants_hello) {
    Head head = Head::of(Kind::welcome, lane.cookie);
    head.epoch = lane.session->epoch;
    const Welcome body{lane.token, lane.session->nonce, probe, wants_hello};
    worker_.links.send(*lane.link, head, encode(body, worker_.links.scratch));
}

void Target::end(Session& session, bool clean) const {
    {
        const std::scoped_lock lock(session.lock);
        session.closed = true;
    }
    worker_.engine.sessions.end(session);
    worker_.engine.leases.take_all_from(session, clean);
    worker_.links.advertise(worker_.engine.sessions.window());
}

// Only the kernel can be sure that a process has gone. A network's errors may pass.
void Target::lose(const Link& link) {
    if (!link.info->within_host) return;
    for (auto& [token, lane] : lanes_) {
        if (lane.link == &link) end(*lane.session, false);
    }
}

void Target::tick() {
    for (auto entry = lanes_.begin(); entry != lanes_.end();) {
        InboundLane& lane = entry->second;
        if (!has_outlived_use(lane)) {
            ++entry;
            continue;
        }
        Links::release(*lane.link);
        for (Link* origin : lane.origins) Links::release(*origin);
        if (worker_.engine.sessions.leave(*lane.session) && !lane.session->ended)
            worker_.engine.leases.take_all_from(*lane.session, false);
        tokens_.erase(lane.cookie);
        entry = lanes_.erase(entry);
    }
    worker_.links.advertise(worker_.engine.sessions.window());
    send_recalls();
}

bool Target::has_outlived_use(InboundLane& lane) {
    if (lane.session->ended) return true;
    if (lane.link->info->within_host) return false;
    const unsigned timeout = worker_.engine.ticks_in_timeout();
    ++lane.quiet_ticks;
    if (lane.quiet_ticks % timeout != 0 || lane.quiet_ticks < timeouts_until_asked * timeout)
        return false;
    if (lane.quiet_ticks >= timeouts_until_dropped * timeout) return true;
    const std::scoped_lock lock(lane.session->lock);
    welcome(lane, {.origin = lane.origin_serial}, true);
    return false;
}

void Target::send_recalls() {
    Leases& leases = worker_.engine.leases;
    recalls_sent_ = leases.recalls_made();
    const std::multimap<std::uint64_t, Recall> recalls = leases.recalls();
    if (recalls.empty()) return;
    for (const auto& [token, lane] : lanes_) {
        if (!lane.link->queue.empty() && !lane.link->info->within_host) continue;  // until a tick
        for (auto [each, last] = recalls.equal_range(lane.session->id); each != last; ++each)
            worker_.links.tell(*lane.link, lane.cookie, each->second);
    }
}

void Target::say_closed() {
    for (const auto& [token, lane] : lanes_) {
        if (!lane.session->ended)
            worker_.links.send(*lane.link, Head::of(Kind::closed, lane.cookie));
    }
}

}  // namespace farside::rma
