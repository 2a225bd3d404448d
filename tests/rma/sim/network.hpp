// Hosts, their NICs, and what can go wrong between them.
#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "transport/rail.hpp"
#include "world.hpp"

namespace farside::sim {

struct Rules {
    bool rdma = false;      // if not, they are those of sockets
    bool real_tcp = false;  // those sockets are the TCP rail's own, and not a model of libfabric's
    bool needs_descriptors = false;
    std::uint32_t max_message = 0;
    std::size_t queue_depth = 0;  // for each peer
    Clock::duration latency{};
    Clock::duration jitter{};        // on RDMA, this reorders
    Clock::duration latest_write{};  // how long after its failure one may land
};

struct Nic {
    enum class Cut : std::uint8_t {
        none,
        silence,  // sockets hold their bytes, and RDMA loses them without a word
        errors,   // sockets are reset, and RDMA fails operations that may yet land
    };
    struct Key {
        os::Bytes range;
        bool writable = false;
    };

    std::size_t host = 0;
    Cut cut = Cut::none;
    double bytes_per_second = 1e9;
    Clock::duration delay{};
    Clock::time_point busy_until;
    bool queue_is_full = false;
    bool registration_fails = false;
    bool loses_immediates = false;  // some of those that arrive
    bool transfers_fail = false;    // at either end, while messages still pass
    std::unordered_map<std::uint64_t, Key> keys;
};

class SimulatedEndpoint;

class Network {
  public:
    Network(World& its_world, const Rules& its_rules) : world(its_world), rules(its_rules) {}

    // `wake` is called when one of its endpoints needs a poll.
    std::unique_ptr<Domain> open_rail(Nic& nic, std::size_t index, std::function<void()> wake);
    // Their process has died: they send and take nothing, and hold on to nothing.
    void kill_endpoints_of(std::size_t host);
    // Of all live endpoints.
    std::size_t addresses() const;

    void partition(std::size_t from, std::size_t to, bool apart);
    Nic::Cut cut_between(const Nic& from, const Nic& to) const;
    // Takes up both NICs, and returns how long it is until those bytes have crossed.
    Clock::duration cross(Nic& from, Nic& to, std::size_t bytes);

    // Null once it has gone.
    SimulatedEndpoint* find(std::uint64_t name) const;

    World& world;
    const Rules rules;
    std::uint64_t last_name = 0;
    std::map<std::uint64_t, SimulatedEndpoint*> endpoints;  // by name
    std::unordered_map<std::uint64_t, Nic*> nics;           // by the names of endpoints, for good
    std::size_t payload_bytes = 0;                          // that have crossed
    std::size_t refused_transfers = 0;
    std::size_t failed_transfers = 0;  // by a link's error

  private:
    std::multiset<std::pair<std::size_t, std::size_t>> partitions_;
};

// What endpoints of both kinds share. A destination is the peer's name.
class SimulatedEndpoint : public Endpoint {
  public:
    SimulatedEndpoint(Network& network, Nic& nic, std::function<void()> wake);
    SimulatedEndpoint(const SimulatedEndpoint&) = delete;
    SimulatedEndpoint& operator=(const SimulatedEndpoint&) = delete;
    ~SimulatedEndpoint() override { network_.endpoints.erase(number_); }

    Destination resolve(ByteView name) override;
    void release(Destination destination) override;
    bool poll(EndpointEvents& events) override;
    bool sending() const override { return false; }
    int prepare_to_wait() override { return events_.empty() ? 0 : -1; }

    const Nic& nic() const { return nic_; }
    virtual std::size_t addresses() const { return known_.size(); }
    bool knows(std::uint64_t name) const { return known_.contains(name); }
    void wake() const { wake_(); }
    // For the next poll.
    void report(std::function<void(EndpointEvents&)> event);

  protected:
    static Blob name_for(std::uint64_t number);
    Destination remember(Destination destination) { return *known_.insert(destination).first; }
    // Throws a Violation unless the engine may post that.
    void check_post(Destination destination, std::size_t message_bytes) const;

    Network& network_;
    World& world_;
    Nic& nic_;
    const std::uint64_t number_;

  private:
    std::function<void()> wake_;
    std::set<Destination> known_;
    std::deque<std::function<void(EndpointEvents&)>> events_;
};

std::unique_ptr<Endpoint> open_socket_endpoint(Network& network, Nic& nic,
                                               std::function<void()> wake);
std::unique_ptr<Endpoint> open_tcp_endpoint(Network& network, Nic& nic, std::function<void()> wake);
std::unique_ptr<Endpoint> open_rdma_endpoint(Network& network, Nic& nic,
                                             std::function<void()> wake);

}  // namespace farside::sim
