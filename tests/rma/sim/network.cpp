#include "network.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::sim {
namespace {

class SimulatedMemory final : public RailMemory {
  public:
    SimulatedMemory(Nic& nic, std::uint64_t its_key, Nic::Key entry) : nic_(nic) {
        key = its_key;
        descriptor = reinterpret_cast<void*>(its_key);
        nic.keys[key] = entry;
    }
    SimulatedMemory(const SimulatedMemory&) = delete;
    SimulatedMemory& operator=(const SimulatedMemory&) = delete;
    ~SimulatedMemory() override { nic_.keys.erase(key); }

  private:
    Nic& nic_;
};

class SimulatedDomain final : public Domain {
  public:
    SimulatedDomain(Network& network, Nic& nic, std::size_t index, std::function<void()> wake)
        : network_(network), nic_(nic), wake_(std::move(wake)), first_(new_endpoint()) {
        const Rules& rules = network.rules;
        info_.address = {
            "simulation", fmt::format("nic{}", index), first_->name(), {}, rules.max_message};
        info_.latency_ns = 2000;
        info_.megabytes_per_second = 1000;
        info_.max_transfer = rules.rdma ? MiB : 0;
        info_.pins = rules.rdma;
        info_.takes_immediates = rules.rdma;
        info_.lingers = !rules.rdma;
        info_.needs_descriptors = rules.needs_descriptors;
    }

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& /*options*/,
                                                bool writable) override {
        if (nic_.registration_fails)
            throw Error(Fault::no_resources, "cannot register, as planned");
        return std::make_unique<SimulatedMemory>(nic_, ++network_.last_name,
                                                 Nic::Key{range, writable});
    }

    std::unique_ptr<Endpoint> open_endpoint() override {
        return first_ ? std::move(first_) : new_endpoint();
    }

  private:
    std::unique_ptr<Endpoint> new_endpoint() const {
        if (network_.rules.real_tcp) return open_tcp_endpoint(network_, nic_, wake_);
        return (network_.rules.rdma ? open_rdma_endpoint : open_socket_endpoint)(network_, nic_,
                                                                                 wake_);
    }

    Network& network_;
    Nic& nic_;
    std::function<void()> wake_;
    std::unique_ptr<Endpoint> first_;
};

}  // namespace

std::unique_ptr<Domain> Network::open_rail(Nic& nic, std::size_t index,
                                           std::function<void()> wake) {
    return std::make_unique<SimulatedDomain>(*this, nic, index, std::move(wake));
}

void Network::kill_endpoints_of(std::size_t host) {
    std::erase_if(endpoints, [&](const auto& entry) { return entry.second->nic().host == host; });
}

std::size_t Network::addresses() const {
    std::size_t count = 0;
    for (const auto& [name, endpoint] : endpoints) count += endpoint->addresses();
    return count;
}

SimulatedEndpoint* Network::find(std::uint64_t name) const {
    const auto found = endpoints.find(name);
    return found == endpoints.end() ? nullptr : found->second;
}

void Network::partition(std::size_t from, std::size_t to, bool apart) {
    if (apart) {
        partitions_.emplace(from, to);
    } else {
        partitions_.erase(partitions_.find({from, to}));
    }
}

Nic::Cut Network::cut_between(const Nic& from, const Nic& to) const {
    if (partitions_.contains({from.host, to.host})) return Nic::Cut::silence;
    return std::max(from.cut, to.cut);
}

// A switch queues for the slower NIC, so the faster one is soon free for others.
Clock::duration Network::cross(Nic& from, Nic& to, std::size_t bytes) {
    payload_bytes += bytes;
    Clock::time_point time = world.now();
    for (Nic* nic : {&from, &to}) {
        const std::chrono::duration<double> needed(static_cast<double>(bytes) /
                                                   nic->bytes_per_second);
        nic->busy_until = std::max(nic->busy_until, world.now()) +
                          std::chrono::duration_cast<Clock::duration>(needed);
        time = std::max(time, nic->busy_until);
    }
    return time - world.now();
}

SimulatedEndpoint::SimulatedEndpoint(Network& network, Nic& nic, std::function<void()> wake)
    : network_(network),
      world_(network.world),
      nic_(nic),
      number_(++network.last_name),
      wake_(std::move(wake)) {
    name_ = name_for(number_);
    network.endpoints[number_] = this;
    network.nics[number_] = &nic;
}

Blob SimulatedEndpoint::name_for(std::uint64_t number) {
    Blob name;
    Encoder{name}(number);
    return name;
}

Destination SimulatedEndpoint::resolve(ByteView name) {
    Destination destination = 0;
    Decoder{name, "name"}(destination);
    return remember(destination);
}

void SimulatedEndpoint::release(Destination destination) {
    if (known_.erase(destination) == 0) throw Violation("an address is released twice");
}

void SimulatedEndpoint::check_post(Destination destination, std::size_t message_bytes) const {
    if (!knows(destination)) throw Violation("a post goes to an address that was released");
    if (message_bytes > network_.rules.max_message) throw Violation("a message is too long");
}

void SimulatedEndpoint::report(std::function<void(EndpointEvents&)> event) {
    events_.push_back(std::move(event));
    wake_();
}

bool SimulatedEndpoint::poll(EndpointEvents& events) {
    const std::size_t count = std::min(events_.size(), 1 + world_.below(16));
    for (std::size_t i = 0; i < count; ++i) {
        const auto event = std::move(events_.front());
        events_.pop_front();
        event(events);
    }
    return count != 0;
}

}  // namespace farside::sim
