#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "os/message_socket.hpp"
#include "transport/rail.hpp"

namespace farside::shm {

// The rail to other processes on this host, for what is not mapped: messages go over local sockets,
// and transfers by cross-memory attach.
class LocalRail final : public Rail {
  public:
    LocalRail();

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                bool writable) override;
    Destination resolve(ByteView endpoint) override;
    bool send(Destination destination, Parts message, int file) override;
    Post transfer(Destination destination, const Transfer& transfer) override;
    bool poll(RailEvents& events) override;
    bool sending() const override { return false; }
    int wait_fd() const override { return epoll_.get(); }
    bool ready_to_wait() override { return true; }

  private:
    // We only send on the connections that we make, and only receive on those that we accept. So
    // anything to read on an outgoing one is its end.
    struct Outgoing {
        Blob name;
        os::Fd socket;
        pid_t process = 0;
        os::Fd process_ended;
    };
    enum class Source : std::uint8_t { listener, incoming, outgoing };

    Outgoing& outgoing(Destination destination);
    bool connect(Destination destination);
    void watch(int socket, Source source, std::uint64_t id) const;
    void unwatch(int socket) const;
    void accept();
    void receive(int socket, RailEvents& events);
    void lose(Destination destination, RailEvents& events);

    os::Fd epoll_;
    os::Listener listener_;
    std::unordered_map<int, os::Fd> incoming_;
    std::unordered_map<Destination, Outgoing> outgoing_;
    std::map<Blob, Destination> destinations_;
    Destination last_destination_ = 0;
    std::array<std::byte, usual_message> buffer_{};
};

}  // namespace farside::shm
