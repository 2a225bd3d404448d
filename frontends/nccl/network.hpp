#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "nccl/devices.hpp"
#include "nccl/messaging/dispatcher.hpp"
#include "nccl/messaging/link.hpp"

namespace farside::nccl {

// The engine that all of a process's connections share, and its links. Any thread may use it.
class Network final : private rma::AmHandler {
  public:
    // Throws if no rail can be used.
    explicit Network(Settings settings);

    rma::Engine& engine() const { return *engine_; }
    Clock::duration timeout() const { return timeout_; }
    Devices& devices() { return devices_; }
    Dispatcher& dispatcher() { return dispatcher_; }

    // How we introduce ourselves. It points into `storage`.
    Party party(const Box& box, const RailSet& device, Blob& storage) const;
    std::shared_ptr<Link> link(const RailSet& device, const Party& party);
    // From one of our rails to itself.
    std::shared_ptr<Link> loop(std::size_t rail);

    // Sends that have completed may yet have to be delivered, or repeated. This waits for them.
    void close();

  private:
    void deliver(std::uint64_t /*box*/, ByteView text) override { dispatcher_.dispatch(text); }
    // For a program that has posted a receive, and does not test it.
    void send_overdue() override;
    std::shared_ptr<Link> link(ByteView address, const std::string& name,
                               const rma::Preference& preference);

    const std::string name_;
    const Clock::duration timeout_;
    Dispatcher dispatcher_;
    std::mutex mutex_;
    struct Known {
        rma::Preference preference;
        std::weak_ptr<Link> link;
    };
    std::unordered_multimap<std::uint64_t, Known> links_;  // by the peer's engine
    std::shared_ptr<rma::Engine> engine_;
    Devices devices_;
};

}  // namespace farside::nccl
