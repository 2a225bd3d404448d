// How connections are made, replaced and closed.

#include <algorithm>
#include <cerrno>
#include <map>

#include "base/error.hpp"
#include "transport/tcp/endpoint.hpp"

namespace farside::tcp {
namespace {

// The kernel's own tries grow ever rarer, so a new attempt finds a mended link sooner.
constexpr unsigned ticks_for_connecting = 4;
// For the other side's part of a handshake, and for the end of a retired connection.
constexpr unsigned ticks_for_answering = 20;
constexpr unsigned most_ticks_between_tries = 4;
// Beyond these the oldest is dropped. A peer's Call comes with its connection, so it is never one.
constexpr std::size_t most_strangers = 64;
constexpr std::size_t most_accepted_at_once = 16;

std::string text_of(std::ptrdiff_t negated_error) {
    return std::generic_category().message(static_cast<int>(-negated_error));
}

// A new socket has room for all of a step.
template <typename Step>
std::ptrdiff_t say(Socket& socket, const Step& step) {
    const ByteView bytes = std::as_bytes(std::span(&step, 1));
    const std::ptrdiff_t result = socket.write({&bytes, 1});
    return result < 0 || result == sizeof step ? result : -EPROTO;
}

}  // namespace

TcpEndpoint::Connection& TcpEndpoint::add(std::unique_ptr<Socket> socket, bool ours) {
    std::list<Connection> added(1);
    Connection& connection = added.front();
    socket->watch(&connection, ours);
    connection.socket = std::move(socket);
    connection.ours = ours;
    connection.state = ours ? Connection::State::connecting : Connection::State::stranger;
    strangers_ += ours ? 0 : 1;
    connections_.splice(connections_.end(), added);
    between_surveys_ = {};
    next_survey_ = {};
    return connection;
}

// Throws if that fails at once.
TcpEndpoint::Connection& TcpEndpoint::call(Remote& remote, std::size_t way, std::size_t channel) {
    Connection& connection = add(sockets_->connect(remote.ways[way].address), true);
    connection.remote = &remote;
    connection.address = way;
    connection.call = {handshake_mark, static_cast<std::uint16_t>(channel),
                       static_cast<std::uint16_t>(remote.generation + 1), remote.secret, id_};
    return connection;
}

bool TcpEndpoint::needs_connection(const Remote& remote) {
    const Channel& channel = remote.channels[0];
    return channel.open == nullptr ? !channel.queue.empty()
                                   : channel.stalled_ticks >= ticks_until_stuck;
}

// At first it calls one address at a time, the likeliest first. At a tick it calls all.
void TcpEndpoint::dial(Remote& remote, bool all_ways) {
    if (!needs_connection(remote)) return;
    if (!std::exchange(remote.ranked, true) && remote.ways.size() > 1) {
        std::multimap<os::Prospect, Way> ranked;
        for (const Way& way : remote.ways)
            ranked.emplace(sockets_->prospect_of(way.address.ip), way);
        std::ranges::copy(std::views::values(ranked), remote.ways.begin());
    }
    bool calling = std::ranges::any_of(remote.ways, &Way::attempt);
    for (std::size_t i = 0; i < remote.ways.size() && (all_ways || !calling); ++i) {
        Way& way = remote.ways[i];
        if (way.attempt != nullptr || ticks_ < way.next_try) continue;
        try {
            way.attempt = &call(remote, i, 0);
            calling = true;
        } catch (const Error& error) {
            note_failure(way, error.what());
        }
    }
    if (calling || remote.channels[0].open != nullptr) return;
    remote.channels[0].queue.discard(done_);
    lost_.push_back(remote.id);
}

void TcpEndpoint::dial_bulk(Remote& remote) {
    const Connection* const first = remote.channels[0].open;
    if (first == nullptr || !first->ours) return;
    for (std::size_t index = 1; index <= bulk_channels_; ++index) {
        Channel& channel = remote.channels[index];
        if (channel.open != nullptr || channel.attempt != nullptr || ticks_ < channel.next_try)
            continue;
        channel.next_try = ticks_ + most_ticks_between_tries;
        try {
            channel.attempt = &call(remote, first->address, index);
        } catch (const Error&) {  // NOLINT(*-empty-catch): channel 0 goes on carrying the bulk
        }
    }
}

void TcpEndpoint::note_failure(Way& way, std::string why) const {
    way.failure = std::move(why);
    way.next_try = ticks_ + std::min(++way.failures, most_ticks_between_tries);
}

std::string TcpEndpoint::silence_of(const Connection& attempt) {
    return attempt.state == Connection::State::connecting
               ? "no answer"
               : "the connection is made, but the process does not answer";
}

void TcpEndpoint::accept_callers() {
    const auto drop_a_stranger = [&] {
        const auto oldest =
            std::ranges::find(connections_, Connection::State::stranger, &Connection::state);
        if (oldest != connections_.end()) close(*oldest);
    };
    for (std::size_t i = 0; i < most_accepted_at_once; ++i) {
        try {
            std::unique_ptr<Socket> socket = sockets_->accept();
            if (!socket) return;
            shake_hands(add(std::move(socket), false));
            if (strangers_ > most_strangers) drop_a_stranger();
        } catch (const Error&) {
            if (strangers_ == 0) {
                // Until the next tick, since the caller stays in the queue, and would keep us
                // awake.
                accepting_ = false;
                sockets_->watch_listeners(false);
                throw;
            }
            drop_a_stranger();
        }
    }
}

void TcpEndpoint::shake_hands(Connection& connection) {
    using enum Connection::State;
    if (connection.state == connecting) {
        const std::ptrdiff_t result = say(*connection.socket, connection.call);
        if (result < 0 && result != -EAGAIN) fail(connection, text_of(result));
        if (result < 0) return;
        connection.socket->watch(&connection, false);
        connection.state = calling;
    } else if (connection.state == calling) {
        if (const auto answer = hear<Answer>(connection)) confirm(connection, *answer);
    } else if (connection.state == stranger) {
        if (const auto call = hear<Call>(connection)) answer(connection, *call);
    } else if (const auto byte = hear<std::uint8_t>(connection)) {
        if (*byte != confirmation) {
            close(connection);
            return;
        }
        // An endpoint that calls itself has both ends, and only reads this one.
        const std::uint64_t id = connection.call.caller == id_ ? ~id_ : connection.call.caller;
        Remote& remote = remotes_[id];
        remote.id = id;
        adopt(connection, remote);
    }
}

// Nothing until all of it has come, or if the connection has failed.
template <typename Step>
std::optional<Step> TcpEndpoint::hear(Connection& connection) {
    const os::Bytes missing =
        std::span(connection.heard).first(sizeof(Step)).subspan(connection.heard_bytes);
    const std::ptrdiff_t result = connection.socket->read({&missing, 1});
    if (result == 0 || result == -ECONNRESET) {
        fail(connection, "somebody else listens there, and has hung up");
    } else if (result < 0 && result != -EAGAIN) {
        fail(connection, text_of(result));
    }
    if (result <= 0 || (connection.heard_bytes += static_cast<std::size_t>(result)) < sizeof(Step))
        return std::nullopt;
    connection.heard_bytes = 0;
    Step step{};
    std::memcpy(static_cast<void*>(&step), connection.heard.data(), sizeof step);
    return step;
}

void TcpEndpoint::answer(Connection& connection, const Call& call) {
    if (call.mark != handshake_mark || call.secret != secret_ ||
        call.channel > most_bulk_channels || say(*connection.socket, Answer{id_}) < 0) {
        close(connection);
        return;
    }
    --strangers_;
    connection.state = Connection::State::answered;
    connection.call = call;
}

void TcpEndpoint::confirm(Connection& connection, const Answer& answer) {
    Remote& remote = *connection.remote;
    if (answer.id != remote.id) {
        fail(connection, "somebody else answers there");
    } else if (const Channel& first = remote.channels[0];
               connection.call.channel == 0 && first.open != nullptr && !needs_connection(remote)) {
        close(connection);  // the old one has recovered
    } else if (const std::ptrdiff_t result = say(*connection.socket, confirmation); result < 0) {
        fail(connection, text_of(result));
    } else {
        detach(connection);
        adopt(connection, remote);
    }
}

// Both sides choose alike between two connections for one channel.
void TcpEndpoint::adopt(Connection& connection, Remote& remote) {
    connection.peer = remote.id;
    Channel& channel = remote.channels[connection.call.channel];
    if (Connection* const old = channel.open) {
        const auto ahead =
            static_cast<std::int16_t>(connection.call.generation - old->call.generation);
        const bool is_later = old->ours == connection.ours || connection.call.channel != 0 ||
                              (ahead == 0 ? connection.call.caller < old->call.caller : ahead > 0);
        if (!is_later) {
            retire(connection);
            return;
        }
        if (channel.stalled_ticks == 0) {
            retire(*old);
        } else {
            old->socket->abandon();
            close(*old);
        }
    }
    if (connection.call.channel == 0) {
        cancel_attempts(remote);
        remote.generation = connection.call.generation;
        for (Way& way : remote.ways) way = {way.address, nullptr, "", 0, 0};
    }
    connection.state = Connection::State::open;
    connection.remote = &remote;
    channel.open = &connection;
    channel.has_written = true;
    channel.queue.flush(*connection.socket, done_);
    connection.socket->watch(&connection, !channel.queue.empty());
}

void TcpEndpoint::cancel_attempts(Remote& remote) {
    for (const Way& way : remote.ways) {
        if (way.attempt != nullptr) close(*way.attempt);
    }
}

void TcpEndpoint::retire(Connection& connection) {
    detach(connection);
    connection.state = Connection::State::retired;
    connection.ticks = 0;
    connection.socket->finish_writing();
    connection.socket->watch(&connection, false);
}

// Afterwards nothing refers to it. The frames that waited for it go to channel 0.
void TcpEndpoint::detach(Connection& connection) {
    if (likeliest_ == &connection) likeliest_ = nullptr;
    Remote* const remote = std::exchange(connection.remote, nullptr);
    if (remote == nullptr) return;
    Channel& channel = remote->channels[connection.call.channel];
    if (connection.state != Connection::State::open) {
        (connection.call.channel == 0 ? remote->ways[connection.address].attempt
                                      : channel.attempt) = nullptr;
        return;
    }
    channel.open = nullptr;
    channel.stalled_ticks = 0;
    channel.queue.rewind();
    Channel& first = remote->channels[0];
    if (&channel == &first || channel.queue.empty()) return;
    first.queue.take_over(channel.queue);
    first.has_written = true;
    if (first.open != nullptr) first.open->socket->watch(first.open, true);
}

void TcpEndpoint::close(Connection& connection) {
    detach(connection);
    if (connection.state == Connection::State::stranger) --strangers_;
    connection.state = Connection::State::closed;
    connection.socket.reset();
    ++closed_;
}

// During the handshake.
void TcpEndpoint::fail(Connection& connection, const std::string& why) {
    Remote* const remote = connection.remote;
    close(connection);
    if (remote == nullptr || connection.call.channel != 0) return;
    note_failure(remote->ways[connection.address], why);
    dial(*remote, false);
}

void TcpEndpoint::expire(Connection& connection) {
    using enum Connection::State;
    if (connection.state == open || connection.state == closed ||
        ++connection.ticks <=
            (connection.state == connecting ? ticks_for_connecting : ticks_for_answering))
        return;
    connection.socket->abandon();
    fail(connection, silence_of(connection));
}

}  // namespace farside::tcp
