#pragma once

#include <map>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/list.hpp"
#include "rma/wire/buffer.hpp"
#include "rma/wire/message.hpp"

namespace farside::rma {

// The messages for one link that its rail could not take yet. Requests wait in their window
// instead.
class SendQueue {
  public:
    struct Parcel {
        Buffer bytes;
        os::Fd file;
    };

    bool empty() const { return parcels_.empty(); }
    // A message that is beyond the bounds is dropped, as a rail might drop it.
    void push(const Outgoing& message, recycled::Pool& pool);
    const Parcel& front() const { return parcels_[first_]; }
    void pop();

  private:
    std::vector<Parcel> parcels_;
    std::size_t first_ = 0;
    std::size_t bytes_ = 0;
};

// From one of a worker's endpoints to one of a peer's. All their lanes share it, both ways.
struct Link {
    Endpoint* endpoint = nullptr;
    Destination destination = 0;
    const RailInfo* info = nullptr;
    std::size_t rail = 0;
    std::uint64_t requests_heard = 0;  // new ones, which show that the peer hears us too

    // The rest is for Links.
    std::size_t users = 0;
    unsigned unused_ticks = 0;
    Ack ack;  // that we owe
    SendQueue queue;
    std::optional<Clock::time_point> refused_since;
    Clock::time_point next_try;
    std::string error;  // until it has been reported
    ListHook<Link> owing;
    ListHook<Link> backed_up;
};

// A worker's links. One never holds up another.
class Links {
  public:
    // `now` is the worker's.
    Links(recycled::Pool& pool, const Clock::time_point& now) : pool_(pool), now_(now) {}

    // Throws if the rail does not take that name. Each call needs its release().
    Link& open(Endpoint& endpoint, std::size_t rail, const RailInfo& info, ByteView name);
    static void release(Link& link) { --link.users; }
    std::size_t count() const { return links_.size(); }

    // These complete the head. A rail's failure comes later, from take_lost().
    // `message` has all but the head. It is not kept if it has to be retried.
    Post try_send(Link& link, Head& head, Outgoing message) {
        if (!link.queue.empty()) return Post::retry;
        complete(link, head, message);
        const Post post = post_to(link, message);
        if (post != Post::retry) settle_ack(link);
        return post;
    }
    // The same for a `message` that starts with room for its head. Returns whether it has left.
    [[gnu::always_inline]] bool try_send_short(Link& link, Head head, os::Bytes message) {
        if (!link.queue.empty()) return false;
        complete(link, head, message.size() - Head::usual_size);
        head.write_to(message.data());
        if (post_to(link, {message, {}}) == Post::retry) return false;
        settle_ack(link);
        return true;
    }
    void send(Link& link, Head head, ByteView payload = {}, int file = -1) {
        send(link, head, Outgoing{.head = {}, .payload = payload, .file = file});
    }
    // `message` has all but the head.
    void send(Link& link, Head head, Outgoing message) {
        complete(link, head, message);
        settle_ack(link);
        if (!link.queue.empty() || post_to(link, message) == Post::retry) hold(link, message);
    }
    template <typename Body>
    void tell(Link& link, std::uint64_t to, const Body& body) {
        send(link, Head::of(Body::kind, to), encode(body, scratch));
    }

    // Adds a request to the ack that the link's next message will carry.
    void note_ack(Link& link, std::uint64_t cookie, std::uint64_t request);
    // Each tick does this too.
    void send_noted_acks();
    // As note_ack(), for one that send_acks() must not leave waiting.
    void owe_ack(Link& link, std::uint64_t cookie, std::uint64_t request);
    void send_ack(Link& link) { send(link, Head::of(Kind::ack, link.ack.cookie)); }
    // Sends them all, if some have been owed since that time.
    void send_acks(Clock::time_point owed_since = Clock::time_point::max()) {
        if (owing_since_ > owed_since) return;
        while (Link* const link = owing_.first()) send_ack(*link);
    }
    bool owes_acks() const { return !owing_.empty(); }
    void advertise(std::uint8_t window) { window_ = window; }

    bool holds_any() const { return !backed_up_.empty(); }
    // The same, apart from links that have been stuck for long.
    bool is_sending() const;
    // Returns whether anything left.
    bool retry();

    void on_lost(std::size_t rail, Destination destination, std::string_view why);
    bool any_lost() const { return !lost_.empty(); }
    std::vector<std::pair<Link*, std::string>> take_lost();
    // Closes those that nobody has used for a while.
    void tick();

    Blob scratch;  // for encode()

  private:
    [[gnu::always_inline]] void complete(const Link& link, Head& head,
                                         std::size_t payload_bytes) const {
        head.window = window_;
        head.payload_bytes = static_cast<std::uint32_t>(payload_bytes);
        head.acked = link.ack.applied;
        head.ack_cookie = link.ack.cookie;
        head.ack_first = link.ack.first;
    }
    void complete(const Link& link, Head& head, Outgoing& message) const {
        complete(link, head, message.payload_bytes());
        message.head = head.bytes();
    }
    void settle_ack(Link& link) {
        if (link.ack.applied == 0) return;
        link.ack.applied = 0;
        if (owing_.contains(link)) owing_.remove(link);
    }
    [[gnu::always_inline]] Post post_to(Link& link, const Outgoing& message) {
        if (link.refused_since) return post_again(link, message);
        const Post post = hand_over(link, message);
        if (post == Post::retry) link.refused_since = now_;
        return post;
    }
    [[gnu::always_inline]] Post hand_over(Link& link, const Outgoing& message) {
        try {
            return link.endpoint->send(link.destination, message);
        } catch (const Error& error) {
            lose(link, error.what());
            return Post::done;
        }
    }
    Post post_again(Link& link, const Outgoing& message);
    void hold(Link& link, const Outgoing& message);
    void lose(Link& link, std::string_view why);

    recycled::Pool& pool_;
    const Clock::time_point& now_;
    std::map<std::pair<std::size_t, Destination>, Link> links_;  // by rail
    List<Link, &Link::owing> owing_;
    List<Link, &Link::backed_up> backed_up_;
    std::vector<Link*> lost_;
    Clock::time_point owing_since_;
    std::uint8_t window_ = widest_window;
};

}  // namespace farside::rma
