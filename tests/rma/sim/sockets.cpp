// A rail with the rules of sockets. Bytes keep their order, and outlast both a cut and their
// sender. It gathers as late as it may, and receives in place, a bit at a time.

#include <algorithm>

#include "base/bytes.hpp"
#include "network.hpp"

namespace farside::sim {
namespace {

constexpr std::size_t segment = 6 * KiB;
constexpr std::size_t shortest_gather = 2 * KiB;

struct Pending {
    Blob bytes;       // all of it, once the payload has been gathered
    ByteView source;  // of that payload
    void* context = nullptr;
    std::size_t sent = 0;
    bool dropped = false;  // by its receiver
};

// Takes those bytes of it, which follow the last.
void receive(Pending& pending, std::size_t from, std::size_t to, EndpointEvents& events) {
    constexpr std::size_t head_bytes = EndpointEvents::head_bytes;
    const ByteView whole = pending.bytes;
    if (pending.dropped) return;
    from = std::max(from, head_bytes);
    const auto places =
        whole.size() <= head_bytes
            ? std::nullopt
            : events.place(whole.first(head_bytes), whole.size() - head_bytes, from - head_bytes);
    if (!places) {
        if (to == whole.size()) events.on_message(whole, -1);
        return;
    }
    pending.dropped = places->empty();
    if (pending.dropped) return;
    EndpointEvents::scatter(whole.subspan(from, to - from), *places);
    if (to == whole.size()) events.on_placed(whole.first(head_bytes));
}

// One direction of one connection.
class Socket : public std::enable_shared_from_this<Socket> {
  public:
    Socket(Network& network, std::uint64_t from, std::uint64_t to)
        : network_(network), from_(from), to_(to) {}

    std::size_t queued() const { return pending_.size(); }
    bool holds(void* context) const {
        return std::ranges::any_of(pending_,
                                   [&](const auto& each) { return each->context == context; });
    }

    void push(Pending pending) {
        pending_.push_back(std::make_shared<Pending>(std::move(pending)));
        if (!std::exchange(pumping_, true)) pump_after({});
    }

    // Loses all that has not left. Returns the contexts of what it was gathering.
    std::vector<void*> abort() {
        std::vector<void*> contexts;
        for (const auto& pending : std::exchange(pending_, {})) {
            if (pending->context != nullptr) contexts.push_back(pending->context);
        }
        return contexts;
    }

  private:
    void pump_after(Clock::duration delay) {
        network_.world.after(delay, [self = shared_from_this()] { self->pump(); });
    }

    void pump() {
        pumping_ = !pending_.empty();
        if (!pumping_) return;
        Nic& near = *network_.nics.at(from_);
        Nic& far = *network_.nics.at(to_);
        const Nic::Cut cut = network_.cut_between(near, far);
        const bool source_is_gone =
            pending_.front()->context != nullptr && network_.find(from_) == nullptr;
        if (cut == Nic::Cut::silence) {
            pump_after(40ms);
        } else if (cut == Nic::Cut::errors || network_.find(to_) == nullptr || source_is_gone) {
            fail();
        } else {
            send_segment(near, far);
        }
    }

    void fail() {
        pumping_ = false;
        const std::vector<void*> contexts = abort();
        SimulatedEndpoint* const sender = network_.find(from_);
        if (sender == nullptr) return;
        sender->report(
            [contexts, to = to_, tells = network_.world.one_in(2)](EndpointEvents& events) {
                for (void* context : contexts) events.on_done(context, "connection reset");
                if (tells) events.on_lost(to, "connection reset");
            });
    }

    void send_segment(Nic& near, Nic& far) {
        const std::shared_ptr<Pending> pending = pending_.front();
        const std::size_t from = pending->sent;
        const std::size_t to = pending->sent = std::min(from + segment, pending->bytes.size());
        if (pending->context != nullptr) {
            const std::size_t head = pending->bytes.size() - pending->source.size();
            const std::size_t start = std::max(from, head);
            std::ranges::copy(pending->source.subspan(start - head, to - start),
                              &pending->bytes[start]);
        }
        if (to == pending->bytes.size()) {
            pending_.pop_front();
            if (void* const context = pending->context)
                network_.find(from_)->report(
                    [context](EndpointEvents& events) { events.on_done(context, {}); });
        }
        World& world = network_.world;
        const Clock::duration crossing = network_.cross(near, far, to - from);
        last_arrival_ =
            std::max(last_arrival_, world.now() + crossing + network_.rules.latency + near.delay +
                                        far.delay + world.up_to(network_.rules.jitter));
        world.after(last_arrival_ - world.now(),
                    [&network = network_, name = to_, pending, from, to] {
                        if (SimulatedEndpoint* const receiver = network.find(name))
                            receiver->report([pending, from, to](EndpointEvents& events) {
                                receive(*pending, from, to, events);
                            });
                    });
        pump_after(crossing);
    }

    Network& network_;
    const std::uint64_t from_;
    const std::uint64_t to_;
    std::deque<std::shared_ptr<Pending>> pending_;
    bool pumping_ = false;
    Clock::time_point last_arrival_;
};

class SocketEndpoint final : public SimulatedEndpoint {
  public:
    using SimulatedEndpoint::SimulatedEndpoint;

    // What is gathered has a connection of its own.
    Post send(Destination destination, const Outgoing& message) override {
        check_post(destination, message.size());
        if (network_.find(number_) == nullptr) return Post::done;
        const bool gathers =
            message.context != nullptr && message.payload.size() >= shortest_gather;
        std::shared_ptr<Socket>& socket = sockets_[{destination, gathers || message.bulk}];
        if (!socket) socket = std::make_shared<Socket>(network_, number_, destination);
        if (nic_.queue_is_full || socket->queued() >= network_.rules.queue_depth)
            return Post::retry;
        if (!gathers) {
            socket->push({message.joined(), {}});
            return Post::done;
        }
        Blob bytes(message.head.begin(), message.head.end());
        bytes.resize(message.size());
        socket->push({std::move(bytes), message.payload, message.context});
        return Post::posted;
    }

    void take_back(void* context) override {
        for (const auto& [name, socket] : sockets_) {
            if (!socket->holds(context)) continue;
            report([contexts = socket->abort()](EndpointEvents& events) {
                for (void* each : contexts) events.on_done(each, "taken back");
            });
        }
    }

  private:
    std::map<std::pair<Destination, bool>, std::shared_ptr<Socket>> sockets_;
};

}  // namespace

std::unique_ptr<Endpoint> open_socket_endpoint(Network& network, Nic& nic,
                                               std::function<void()> wake) {
    return std::make_unique<SocketEndpoint>(network, nic, std::move(wake));
}

}  // namespace farside::sim
