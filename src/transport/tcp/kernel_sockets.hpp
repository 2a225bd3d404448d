#pragma once

#include <array>

#include "transport/tcp/sockets.hpp"

namespace farside::tcp {

class KernelSockets final : public Sockets {
  public:
    explicit KernelSockets(os::Interface nic);

    // Sets the address's port, as os::listen_on() does. `shares_subnet` says that another of this
    // host's NICs is on the same subnet, so that the kernel might answer a call by that one.
    void listen(os::SocketAddress& address, const std::optional<PortRange>& ports,
                bool shares_subnet);

    os::Prospect prospect_of(const os::IpAddress& destination) const override;
    std::unique_ptr<Socket> connect(const os::SocketAddress& address) override;
    std::unique_ptr<Socket> accept() override;
    void watch_listeners(bool watched) override;
    std::span<const Ready> ready() override;
    int descriptor() const override { return epoll_.get(); }
    Clock::time_point now() const override { return Clock::now(); }

  private:
    static constexpr std::size_t most_ready = 64;

    void add_listener(os::Fd listener);
    bool try_bind_to_nic(const os::Fd& socket) const;
    void leave_by_nic(const os::Fd& socket, const os::IpAddress& destination) const;

    const os::Interface nic_;
    const os::Fd epoll_;
    std::vector<os::Fd> listeners_;
    std::array<Ready, most_ready> ready_{};
};

}  // namespace farside::tcp
