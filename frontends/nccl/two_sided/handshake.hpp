#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "nccl/messaging/contact.hpp"
#include "nccl/two_sided/receiver.hpp"
#include "nccl/two_sided/sender.hpp"

namespace farside::nccl {

// Takes calls, any number of them.
class Listener {
  public:
    Listener(Network& network, const RailSet& device)
        : network_(network), device_(device), box_(network.dispatcher().inbox()) {}

    Handle handle() const;
    // Null if nobody has called.
    std::unique_ptr<Receiver> accept();
    // Those who have called get a connection that is closed, and later callers a refusal.
    void close();

  private:
    Network& network_;
    const RailSet device_;
    Box box_;
};

// Makes calls, and keeps them until they are answered. Any thread may use it.
class Dialler {
  public:
    explicit Dialler(Network& network) : network_(network) {}

    // Null until the listener has accepted. It keeps its place in the handle.
    std::unique_ptr<Sender> connect(const RailSet& device, Handle& handle);
    // For the calls that NCCL has given up.
    void hang_up();

  private:
    struct Attempt {
        std::unique_ptr<Box> box;
        std::unique_ptr<Link> contact;  // its own, since a refusal spoils it
        std::uint64_t listener = 0;     // its box
        Clock::time_point next_knock;
    };

    Attempt call(const RailSet& device, const Handle& handle);

    Network& network_;
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Attempt> attempts_;  // by their boxes
};

}  // namespace farside::nccl
