#pragma once

#include <unordered_map>

#include "transport/tcp/frames.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/name.hpp"

namespace farside::tcp {

// A worker's use of one NIC. A destination is the id of the peer's endpoint.
//
// Two endpoints share one connection for short messages, whichever of them has made it. Its maker
// adds connections for bulk once there is some. So only one side has to be reachable.
class TcpEndpoint final : public Endpoint {
  public:
    static constexpr std::size_t most_bulk_channels = 4;

    TcpEndpoint(std::unique_ptr<Sockets> sockets, const Name& name, std::size_t bulk_channels);

    Destination resolve(ByteView name) override;
    void release(Destination destination) override;
    Post send(Destination destination, const Outgoing& message) override;
    void take_back(void* context) override;
    void let_go(ByteView range) override;
    void reset(Destination destination) override;
    bool poll(EndpointEvents& events) override;
    void tick() override;
    bool sending() const override;
    int prepare_to_wait() override;
    std::string describe_attempts(Destination destination) const override;

    std::size_t remotes() const { return remotes_.size(); }

  private:
    struct Remote;
    struct Connection {
        enum class State : std::uint8_t {
            connecting,  // we have yet to send our Call
            calling,     // we wait for the Answer
            stranger,    // we wait for its Call
            answered,    // we wait for it to confirm
            open,
            retired,  // another has taken its place, and it is only read to its end
            closed,
        };

        std::unique_ptr<Socket> socket;
        State state = State::stranger;
        bool ours = false;         // we have made it
        Remote* remote = nullptr;  // while we are calling it, and while it is open
        std::uint64_t peer = 0;    // the remote's id, once it has been open
        std::size_t address = 0;   // that we have called, among the remote's
        unsigned ticks = 0;        // in this state
        Call call;                 // ours or the caller's
        std::array<std::byte, sizeof(Call)> heard{};  // of the handshake's current step
        std::size_t heard_bytes = 0;
        FrameReader reader;
    };
    struct Channel {
        Connection* open = nullptr;
        Connection* attempt = nullptr;  // only for bulk
        FrameQueue queue;
        bool has_written = false;  // since all was last acknowledged
        unsigned stalled_ticks = 0;
        unsigned next_try = 0;  // in ticks
    };
    // One address of a remote's.
    struct Way {
        os::SocketAddress address;
        Connection* attempt = nullptr;
        std::string failure;  // of the last
        unsigned failures = 0;
        unsigned next_try = 0;  // in ticks
    };
    // A peer's endpoint.
    struct Remote {
        std::uint64_t id = 0;
        std::uint64_t secret = 0;
        bool resolved = false;  // if not, it has only called us
        bool ranked = false;    // its ways are in the order of their prospects
        std::vector<Way> ways;
        std::array<Channel, 1 + most_bulk_channels> channels;
        std::uint16_t generation = 0;  // the latest of channel 0
        std::size_t bulk_turn = 0;
    };

    // endpoint.cpp
    Remote& remote_of(Destination destination);
    Channel& bulk_channel(Remote& remote);
    bool report(EndpointEvents& events);
    bool serve_ready(EndpointEvents& events);
    bool serve(Connection& connection, bool readable, EndpointEvents& events);
    bool receive(Connection& connection, EndpointEvents& events);
    void check_for_stalls(Remote& remote);

    // connections.cpp
    Connection& add(std::unique_ptr<Socket> socket, bool ours);
    Connection& call(Remote& remote, std::size_t way, std::size_t channel);
    static bool needs_connection(const Remote& remote);
    void dial(Remote& remote, bool all_ways);
    void dial_bulk(Remote& remote);
    void note_failure(Way& way, std::string why) const;
    static std::string silence_of(const Connection& attempt);
    void accept_callers();
    void shake_hands(Connection& connection);
    template <typename Step>
    std::optional<Step> hear(Connection& connection);
    void answer(Connection& connection, const Call& call);
    void confirm(Connection& connection, const Answer& answer);
    void adopt(Connection& connection, Remote& remote);
    void cancel_attempts(Remote& remote);
    void retire(Connection& connection);
    void detach(Connection& connection);
    void close(Connection& connection);
    void fail(Connection& connection, const std::string& why);
    void expire(Connection& connection);

    // For how long a socket may be stalled before another is made.
    static constexpr unsigned ticks_until_stuck = 4;

    const std::unique_ptr<Sockets> sockets_;
    const std::uint64_t id_;
    const std::uint64_t secret_;
    const std::size_t bulk_channels_;
    std::list<Connection> connections_;  // the oldest first
    std::size_t strangers_ = 0;          // of those
    std::size_t closed_ = 0;             // they stay until no poll can refer to them
    std::unordered_map<std::uint64_t, Remote> remotes_;
    Remote* latest_remote_ = nullptr;
    bool accepting_ = true;
    unsigned ticks_ = 0;

    // The next message is likeliest to come here, so a poll reads it without asking what is ready.
    Connection* likeliest_ = nullptr;
    Clock::time_point next_survey_;
    Clock::duration between_surveys_{};
    os::Mapping scratch_;

    // For the next poll to report.
    std::vector<void*> done_;
    std::vector<Destination> lost_;
};

}  // namespace farside::tcp
