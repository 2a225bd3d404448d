// The rail to other processes on this host, for what is not mapped: messages go over local sockets,
// and transfers by cross-memory attach.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "os/net/message_socket.hpp"
#include "transport/rail.hpp"

namespace farside::shm {

class LocalDomain final : public Domain {
  public:
    LocalDomain();

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                bool writable) override;
    std::unique_ptr<Endpoint> open_endpoint() override;

  private:
    std::unique_ptr<Endpoint> first_;  // until a worker takes it
};

class LocalEndpoint final : public Endpoint {
  public:
    LocalEndpoint();

    Destination resolve(ByteView name) override;
    void release(Destination destination) override;
    Post send(Destination destination, const Outgoing& message) override;
    std::shared_ptr<CrossMemory> cross_memory(Destination destination) override;
    bool poll(EndpointEvents& events) override;
    bool sending() const override { return false; }
    int prepare_to_wait() override { return epoll_.get(); }

  private:
    // We only send on the connections that we make, and only receive on those that we accept. So
    // anything to read on one that we made is its end.
    struct Callee {
        Blob name;
        os::Fd socket;
        std::shared_ptr<CrossMemory> process;  // null if it is in another PID namespace
    };
    enum class Source : std::uint8_t { listener, incoming, outgoing };

    Callee& callee(Destination destination);
    bool connect(Destination destination);
    void watch(int socket, Source source, std::uint64_t id) const;
    void unwatch(int socket) const;
    void accept();
    void receive(int socket, EndpointEvents& events);
    void lose(Destination destination, EndpointEvents& events);

    os::Fd epoll_;
    os::Listener listener_;
    os::Fd spare_;  // makes room to turn a caller away
    std::unordered_map<int, os::Fd> incoming_;
    std::unordered_map<Destination, Callee> callees_;
    std::map<Blob, Destination> destinations_;
    Destination last_destination_ = 0;
    std::array<std::byte, usual_message> received_{};
    std::array<std::byte, usual_message> sent_{};
};

}  // namespace farside::shm
