// How messages pass over the connections that are open.

#include "transport/tcp/endpoint.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace farside::tcp {
namespace {

constexpr std::size_t scratch_bytes = 128 * KiB;
// The longest that a message waits unseen, on any socket but the likeliest.
constexpr Clock::duration longest_between_surveys = 20us;

bool is_bulk(const Outgoing& message) {
    return message.bulk || message.context != nullptr ||
           (message.lasts && message.payload_bytes() >= usual_message);
}

}  // namespace

TcpEndpoint::TcpEndpoint(std::unique_ptr<Sockets> sockets, const Name& name,
                         std::size_t bulk_channels)
    : sockets_(std::move(sockets)),
      id_(name.id),
      secret_(name.secret),
      bulk_channels_(std::clamp<std::size_t>(bulk_channels, 1, most_bulk_channels)),
      scratch_(os::Mapping::try_allocate(scratch_bytes)) {
    if (!scratch_) throw Error(Fault::no_resources, "there is no memory for its buffer");
    name_ = name.pack();
}

Destination TcpEndpoint::resolve(ByteView name) {
    const Name unpacked = Name::unpack(name);
    Remote& remote = remotes_[unpacked.id];
    remote.id = unpacked.id;
    remote.secret = unpacked.secret;
    remote.resolved = true;
    // An NCCL handle has room for only some of them.
    for (const os::SocketAddress& address : unpacked.addresses) {
        if (remote.ways.size() < Name::most_addresses &&
            std::ranges::count(remote.ways, address, &Way::address) == 0)
            remote.ways.emplace_back().address = address;
    }
    return remote.id;
}

void TcpEndpoint::release(Destination destination) {
    Remote& remote = remote_of(destination);
    cancel_attempts(remote);
    for (Channel& channel : remote.channels) {
        channel.queue.discard(done_);
        if (channel.attempt != nullptr) close(*channel.attempt);
        if (channel.open == nullptr) continue;
        if (channel.open->socket->backlog().unacknowledged) channel.open->socket->abandon();
        close(*channel.open);
    }
    latest_remote_ = nullptr;
    remotes_.erase(destination);
}

TcpEndpoint::Remote& TcpEndpoint::remote_of(Destination destination) {
    if (latest_remote_ == nullptr || latest_remote_->id != destination)
        latest_remote_ = &remotes_.at(destination);
    return *latest_remote_;
}

Post TcpEndpoint::send(Destination destination, const Outgoing& message) {
    Remote& remote = remote_of(destination);
    Channel& first = remote.channels[0];
    Channel& channel = is_bulk(message) ? bulk_channel(remote) : first;
    if (channel.queue.is_full()) return Post::retry;
    Socket* const socket = channel.open == nullptr ? nullptr : channel.open->socket.get();
    channel.queue.send(socket, message, done_);
    channel.has_written = true;
    if (socket == nullptr) {
        dial(remote, false);
    } else if (!channel.queue.empty()) {
        socket->watch(channel.open, true);
        between_surveys_ = {};
    }
    if (&channel == &first) likeliest_ = first.open;
    return message.context != nullptr ? Post::posted : Post::done;
}

// Until there is one, channel 0 carries bulk too.
TcpEndpoint::Channel& TcpEndpoint::bulk_channel(Remote& remote) {
    dial_bulk(remote);
    for (std::size_t tries = 0; tries < most_bulk_channels; ++tries) {
        Channel& channel = remote.channels[1 + (remote.bulk_turn++ % most_bulk_channels)];
        if (channel.open != nullptr) return channel;
    }
    return remote.channels[0];
}

void TcpEndpoint::take_back(void* context) {
    for (auto& [id, remote] : remotes_) {
        for (Channel& channel : remote.channels) channel.queue.take_back(context, done_);
    }
}

void TcpEndpoint::let_go(ByteView range) {
    for (auto& [id, remote] : remotes_) {
        for (Channel& channel : remote.channels) channel.queue.let_go(range);
    }
}

// A connection of ours may end at a proxy, which acknowledges all. One that the peer has made may
// be the only way to it, so that stays unless it holds something.
void TcpEndpoint::reset(Destination destination) {
    Remote& remote = remote_of(destination);
    for (Connection& each : connections_) {
        if (each.peer != destination || each.state == Connection::State::closed) continue;
        const bool is_within_frame =
            each.remote != nullptr && !remote.channels[each.call.channel].queue.empty();
        if (!each.ours && !is_within_frame && !each.socket->backlog().unacknowledged) continue;
        each.socket->abandon();
        close(each);
    }
    for (Channel& channel : remote.channels) channel.queue.discard(done_);
}

bool TcpEndpoint::poll(EndpointEvents& events) {
    const bool reported = (!done_.empty() || !lost_.empty()) && report(events);
    const Clock::time_point now = sockets_->now();
    const bool can_guess = likeliest_ != nullptr && !likeliest_->reader.is_placing();
    if (now < next_survey_ && (can_guess || likeliest_ == nullptr))
        return (can_guess && receive(*likeliest_, events)) || reported;

    // Surveys grow rare for as long as they find only what a guess would have.
    between_surveys_ =
        std::min(between_surveys_ + (between_surveys_ / 8) + 20ns, longest_between_surveys);
    const bool moved = serve_ready(events);
    next_survey_ = now + between_surveys_;
    return moved || reported;
}

bool TcpEndpoint::report(EndpointEvents& events) {
    // A handler may add to these.
    while (!done_.empty()) {
        void* const context = done_.back();
        done_.pop_back();
        events.on_done(context, {});
    }
    for (const Destination destination : std::exchange(lost_, {})) {
        if (remotes_.contains(destination))
            events.on_lost(destination, describe_attempts(destination));
    }
    return true;
}

bool TcpEndpoint::serve_ready(EndpointEvents& events) {
    if (closed_ > connections_.size() / 8) {
        connections_.remove_if(
            [](const Connection& each) { return each.state == Connection::State::closed; });
        closed_ = 0;
    }
    bool moved = false;
    bool called = false;
    for (const auto [owner, readable] : sockets_->ready()) {
        auto* const connection = static_cast<Connection*>(owner);
        if (connection != likeliest_ || connection == nullptr) between_surveys_ = {};
        called = called || connection == nullptr;
        moved = (connection != nullptr && serve(*connection, readable, events)) || moved;
    }
    if (called) accept_callers();
    return moved || called;
}

bool TcpEndpoint::serve(Connection& connection, bool readable, EndpointEvents& events) {
    using enum Connection::State;
    if (connection.state == closed) return false;
    if (connection.state < open) {
        shake_hands(connection);
        return true;
    }
    bool flushed = false;
    if (connection.state == open) {
        FrameQueue& queue = connection.remote->channels[connection.call.channel].queue;
        flushed = !queue.empty() && queue.flush(*connection.socket, done_);
        connection.socket->watch(&connection, !queue.empty());
        if (!queue.empty() || connection.reader.is_placing()) between_surveys_ = {};
    }
    return (readable && receive(connection, events)) || flushed;
}

bool TcpEndpoint::receive(Connection& connection, EndpointEvents& events) {
    const bool for_bulk = connection.call.channel != 0;
    const bool starts_frame = for_bulk && !connection.reader.is_placing();
    const os::Bytes scratch = scratch_.range().first(starts_frame ? 4 * KiB : scratch_bytes);
    const std::ptrdiff_t result = connection.reader.read(*connection.socket, scratch, events);
    if (result == -EAGAIN) return false;
    if (result <= 0) {
        Remote* const remote = connection.remote;
        close(connection);
        if (remote != nullptr) dial(*remote, false);
    } else if (connection.state == Connection::State::open) {
        likeliest_ = &connection;
        if (!for_bulk && connection.reader.is_placing()) dial_bulk(*connection.remote);
    }
    return true;
}

void TcpEndpoint::tick() {
    ++ticks_;
    if (!std::exchange(accepting_, true)) sockets_->watch_listeners(true);
    for (Connection& connection : connections_) expire(connection);
    for (auto& [id, remote] : remotes_) {
        check_for_stalls(remote);
        dial(remote, true);
    }
    latest_remote_ = nullptr;
    std::erase_if(remotes_, [](const auto& entry) {
        const auto is_open = [](const Channel& channel) { return channel.open != nullptr; };
        return !entry.second.resolved && std::ranges::none_of(entry.second.channels, is_open);
    });
}

// A firewall may have forgotten a connection, and after an outage the kernel is slow to try again.
// Channel 0 keeps its socket until a new one works, and takes the others' frames.
void TcpEndpoint::check_for_stalls(Remote& remote) {
    for (Channel& channel : remote.channels) {
        if (channel.open == nullptr || !channel.has_written) continue;
        const Socket::Backlog backlog = channel.open->socket->backlog();
        channel.has_written = backlog.unacknowledged || !channel.queue.empty();
        channel.stalled_ticks = backlog.stalled ? channel.stalled_ticks + 1 : 0;
        if (channel.open->call.channel == 0 || channel.stalled_ticks < ticks_until_stuck) continue;
        channel.open->socket->abandon();
        close(*channel.open);
    }
}

bool TcpEndpoint::sending() const {
    // A call that has outlasted a tick may lead nowhere.
    const auto is_promising = [](const Way& way) {
        return way.attempt != nullptr && way.attempt->ticks == 0 && way.failures == 0;
    };
    return std::ranges::any_of(remotes_, [&](const auto& entry) {
        return std::ranges::any_of(entry.second.ways, is_promising) ||
               std::ranges::any_of(entry.second.channels, [](const Channel& channel) {
                   return channel.open != nullptr && channel.has_written &&
                          (!channel.queue.empty() || channel.open->socket->backlog().unsent);
               });
    });
}

int TcpEndpoint::prepare_to_wait() {
    next_survey_ = {};
    return done_.empty() && lost_.empty() ? sockets_->descriptor() : -1;
}

std::string TcpEndpoint::describe_attempts(Destination destination) const {
    const Remote& remote = remotes_.at(destination);
    if (remote.channels[0].open != nullptr) return "";
    std::vector<std::string> outcomes;
    for (const Way& way : remote.ways) {
        if (way.attempt == nullptr && way.failure.empty()) continue;
        outcomes.push_back(
            fmt::format("{}: {}", way.address.text(),
                        way.failure.empty() ? silence_of(*way.attempt) : way.failure));
    }
    return fmt::format("{}", fmt::join(outcomes, "; "));
}

}  // namespace farside::tcp
