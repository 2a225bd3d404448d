// The real TCP rail, over a simulated kernel. Its sockets take a write in part, are reset, or are
// forgotten by a firewall, and some of an endpoint's addresses lead elsewhere.

#include "base/bytes.hpp"
#include "network.hpp"
#include "transport/tcp/endpoint.hpp"

namespace farside::sim {
namespace {

constexpr std::size_t segment_bytes = 6 * KiB;
// Ports stand for what becomes of a call.
enum Port : std::uint8_t { reaches = 1, vanishes, is_refused };

class Kernel;
Kernel* kernel_of(const Network& network, std::uint64_t endpoint);
void wake(const Network& network, std::uint64_t endpoint);

// Both ends of one connection. End 0 has called.
class Pipe : public std::enable_shared_from_this<Pipe> {
  public:
    struct End {
        std::uint64_t endpoint = 0;
        Blob unsent;
        Blob arrived;
        int error = 0;
        bool connected = false;
        bool finished = false;  // with writing
        bool closed = false;
        bool at_end = false;  // of what it reads
        bool pumping = false;
        bool stalled = false;
        Clock::time_point last_arrival;
    };

    Pipe(Network& network, std::uint64_t caller, std::uint64_t callee) : network_(network) {
        ends[0].endpoint = caller;
        ends[1].endpoint = callee;
    }

    std::size_t buffer_bytes() const { return network_.rules.queue_depth * 4 * KiB; }
    void call(std::uint16_t port);
    void pump(std::size_t side) {
        if (!std::exchange(ends.at(side).pumping, true)) later({}, [this, side] { step(side); });
    }
    void reset(std::size_t side, int error = ECONNRESET) {
        End& end = ends.at(side);
        end.error = end.error != 0 ? end.error : error;
        end.unsent.clear();
        wake(network_, end.endpoint);
    }
    // What has not left is lost, and the other end is told if the network allows.
    void abandon(std::size_t side) {
        reset(side);
        if (cut_from(side) == Nic::Cut::none && !forgotten_)
            cross(side, 0, [this, side] { reset(1 - side); });
    }

    std::array<End, 2> ends;

  private:
    void later(Clock::duration delay, std::function<void()> event) {
        network_.world.after(delay,
                             [self = shared_from_this(), event = std::move(event)] { event(); });
    }
    Nic& nic_of(std::size_t side) const { return *network_.nics.at(ends.at(side).endpoint); }
    Nic::Cut cut_from(std::size_t side) const {
        return network_.cut_between(nic_of(side), nic_of(1 - side));
    }
    // Returns for how long it takes up the link.
    Clock::duration cross(std::size_t side, std::size_t bytes, std::function<void()> arrive) {
        World& world = network_.world;
        const Clock::duration crossing = network_.cross(nic_of(side), nic_of(1 - side), bytes);
        Clock::time_point& last = ends.at(side).last_arrival;
        last = std::max(last, world.now() + crossing + network_.rules.latency + nic_of(0).delay +
                                  nic_of(1).delay + world.up_to(network_.rules.jitter));
        later(last - world.now(), std::move(arrive));
        return crossing;
    }

    void step(std::size_t side) {
        End& from = ends.at(side);
        End& to = ends.at(1 - side);
        from.pumping = from.error == 0 && (!from.unsent.empty() || from.finished);
        if (!from.pumping) return;
        if (cut_from(side) == Nic::Cut::errors && !forgotten_) break_or_forget();
        from.stalled = forgotten_ || cut_from(side) != Nic::Cut::none;
        const bool is_gone =
            to.closed || to.error != 0 || kernel_of(network_, to.endpoint) == nullptr;
        if (from.stalled || (to.arrived.size() >= buffer_bytes() && !is_gone)) {
            later(from.stalled ? 40ms : 100us, [this, side] { step(side); });
        } else if (from.unsent.empty()) {
            cross(side, 0, [this, &to] { to.at_end = true, wake(network_, to.endpoint); });
        } else if (is_gone) {
            reset(side);
        } else {
            const auto end = from.unsent.begin() +
                             std::min<std::ptrdiff_t>(std::ssize(from.unsent), segment_bytes);
            const Blob segment(from.unsent.begin(), end);
            if (from.unsent.size() >= buffer_bytes() / 2) wake(network_, from.endpoint);
            from.unsent.erase(from.unsent.begin(), end);
            const Clock::duration crossing = cross(side, segment.size(), [this, &to, segment] {
                append(to.arrived, segment.data(), segment.size());
                wake(network_, to.endpoint);
            });
            later(crossing, [this, side] { step(side); });
        }
    }

    // Keep-alives find out in the end that it has been forgotten.
    void break_or_forget() {
        forgotten_ = true;
        later(network_.world.one_in(2) ? 3s : 0s, [this] { reset(0), reset(1); });
    }

    Network& network_;
    bool forgotten_ = false;
};

class SimulatedSocket;

class Kernel final : public tcp::Sockets {
  public:
    Kernel(Network& network, std::uint64_t endpoint) : network_(network), endpoint_(endpoint) {}

    os::Prospect prospect_of(const os::IpAddress& /*destination*/) const override {
        return os::Prospect::routed;
    }
    std::unique_ptr<tcp::Socket> connect(const os::SocketAddress& address) override;
    std::unique_ptr<tcp::Socket> accept() override;
    void watch_listeners(bool /*watched*/) override {}
    std::span<const Ready> ready() override { return ready_ = find_ready(); }
    int descriptor() const override { return find_ready().empty() ? 0 : -1; }
    Clock::time_point now() const override { return network_.world.now(); }

    bool is_alive() const { return kernel_of(network_, endpoint_) != nullptr; }

    std::deque<std::shared_ptr<Pipe>> callers;
    std::vector<SimulatedSocket*> sockets;

  private:
    std::vector<Ready> find_ready() const;

    Network& network_;
    const std::uint64_t endpoint_;
    std::vector<Ready> ready_;
};

class SimulatedSocket final : public tcp::Socket {
  public:
    SimulatedSocket(Kernel& kernel, std::shared_ptr<Pipe> pipe, std::size_t side)
        : kernel_(kernel), pipe_(std::move(pipe)), side_(side), end_(pipe_->ends.at(side)) {
        kernel.sockets.push_back(this);
    }
    SimulatedSocket(const SimulatedSocket&) = delete;
    SimulatedSocket& operator=(const SimulatedSocket&) = delete;
    ~SimulatedSocket() override {  // NOLINT(*-exception-escape): only if out of memory
        std::erase(kernel_.sockets, this);
        end_.closed = true;
        abandoned_ ? pipe_->abandon(side_) : finish_writing();
    }

    std::ptrdiff_t read(std::span<const os::Bytes> pieces) override {
        if (!kernel_.is_alive()) return -EAGAIN;
        if (end_.arrived.empty()) return end_.at_end ? 0 : -(end_.error != 0 ? end_.error : EAGAIN);
        std::ptrdiff_t count = 0;
        for (const os::Bytes room : pieces) {
            const std::ptrdiff_t taken =
                std::min(std::ssize(room), std::ssize(end_.arrived) - count);
            std::copy_n(end_.arrived.begin() + count, taken, room.begin());
            count += taken;
        }
        end_.arrived.erase(end_.arrived.begin(), end_.arrived.begin() + count);
        return count;
    }
    std::ptrdiff_t write(std::span<const ByteView> pieces) override {
        if (end_.error != 0) return -end_.error;
        if (end_.finished) throw Violation("a socket is written after its end");
        if (!has_room() || !kernel_.is_alive()) return -EAGAIN;
        const std::size_t before = end_.unsent.size();
        for (const ByteView piece : pieces)
            append(end_.unsent, piece.data(),
                   std::min(piece.size(), pipe_->buffer_bytes() - end_.unsent.size()));
        pipe_->pump(side_);
        return static_cast<std::ptrdiff_t>(end_.unsent.size() - before);
    }
    void watch(void* owner, bool for_room) override {
        owner_ = owner;
        for_room_ = for_room;
    }
    void finish_writing() override {
        if (!std::exchange(end_.finished, true) && end_.connected) pipe_->pump(side_);
    }
    void abandon() override { abandoned_ = end_.connected; }
    Backlog backlog() const override {
        const bool waits = !end_.unsent.empty();
        return {waits, waits, waits && end_.stalled};
    }

    std::optional<tcp::Sockets::Ready> readiness() const {
        const bool to_read = !end_.arrived.empty() || end_.at_end || end_.error != 0;
        if (!to_read && !(for_room_ && has_room())) return std::nullopt;
        return tcp::Sockets::Ready{owner_, to_read};
    }

  private:
    bool has_room() const { return end_.connected && end_.unsent.size() < pipe_->buffer_bytes(); }

    Kernel& kernel_;
    const std::shared_ptr<Pipe> pipe_;
    const std::size_t side_;
    Pipe::End& end_;
    void* owner_ = nullptr;
    bool for_room_ = false;
    bool abandoned_ = false;
};

std::unique_ptr<tcp::Socket> Kernel::connect(const os::SocketAddress& address) {
    std::uint32_t callee = 0;
    Decoder{address.ip.bytes, "address"}(callee);
    const auto pipe = std::make_shared<Pipe>(network_, endpoint_, callee);
    if (is_alive()) pipe->call(address.port);
    return std::make_unique<SimulatedSocket>(*this, pipe, 0);
}

std::unique_ptr<tcp::Socket> Kernel::accept() {
    if (callers.empty()) return nullptr;
    auto socket = std::make_unique<SimulatedSocket>(*this, callers.front(), 1);
    callers.pop_front();
    return socket;
}

std::vector<tcp::Sockets::Ready> Kernel::find_ready() const {
    std::vector<Ready> found;
    if (!is_alive()) return found;
    if (!callers.empty()) found.push_back({nullptr, true});
    for (const SimulatedSocket* socket : sockets) {
        if (const std::optional<Ready> ready = socket->readiness()) found.push_back(*ready);
    }
    return found;
}

void Pipe::call(std::uint16_t port) {
    if (port == vanishes || ends[0].closed) return;
    if (cut_from(0) != Nic::Cut::none || cut_from(1) != Nic::Cut::none) {
        later(100ms, [this, port] { call(port); });
        return;
    }
    cross(0, 0, [this, port] {
        Kernel* const callee = kernel_of(network_, ends[1].endpoint);
        if (callee == nullptr || port == is_refused) {
            reset(0, ECONNREFUSED);
            return;
        }
        if (ends[0].closed) return;
        ends[0].connected = ends[1].connected = true;
        callee->callers.push_back(shared_from_this());
        for (const End& end : ends) wake(network_, end.endpoint);
    });
}

// Stands in front of the real one, for the simulator's checks and faults.
class CheckedEndpoint final : public SimulatedEndpoint {
  public:
    CheckedEndpoint(Network& network, Nic& nic, std::function<void()> its_wake)
        : SimulatedEndpoint(network, nic, std::move(its_wake)) {
        const auto address_of = [](std::uint64_t endpoint, Port port) {
            Blob ip;
            Encoder{ip}(static_cast<std::uint32_t>(endpoint));
            return os::SocketAddress{{ip, 32}, port};
        };
        tcp::Name name{world_.random(), world_.random(), {}};
        // As with an address that another host has too. Those that vanish cost a tick if they are
        // tried first, which is more than the checker allows healthy hosts.
        if (world_.one_in(4)) name.addresses.push_back(address_of(number_, is_refused));
        if (const auto other = network.endpoints.begin();
            other->second->nic().host < 2 && other->first != number_ && world_.one_in(4))
            name.addresses.push_back(address_of(other->first, reaches));
        name.addresses.push_back(address_of(number_, reaches));
        if (world_.one_in(4)) name.addresses.push_back(address_of(number_, vanishes));
        auto made = std::make_unique<Kernel>(network, number_);
        kernel = made.get();
        inner_ = std::make_unique<tcp::TcpEndpoint>(std::move(made), name, 1 + world_.below(3));
        name_ = inner_->name();
    }

    Destination resolve(ByteView name) override { return remember(inner_->resolve(name)); }
    void release(Destination destination) override {
        SimulatedEndpoint::release(destination);
        inner_->release(destination);
    }
    Post send(Destination destination, const Outgoing& message) override {
        check_post(destination, message.size());
        return nic_.queue_is_full ? Post::retry : inner_->send(destination, message);
    }
    void take_back(void* context) override { inner_->take_back(context); }
    void let_go(ByteView range) override { inner_->let_go(range); }
    bool poll(EndpointEvents& events) override { return inner_->poll(events); }
    void tick() override { inner_->tick(); }
    int prepare_to_wait() override { return inner_->prepare_to_wait(); }
    std::size_t addresses() const override { return inner_->remotes() + kernel->sockets.size(); }

    Kernel* kernel = nullptr;

  private:
    std::unique_ptr<tcp::TcpEndpoint> inner_;
};

Kernel* kernel_of(const Network& network, std::uint64_t endpoint) {
    const auto* const found =
        static_cast<CheckedEndpoint*>(network.find(endpoint));  // NOLINT(*-downcast)
    return found == nullptr ? nullptr : found->kernel;
}

void wake(const Network& network, std::uint64_t endpoint) {
    if (const SimulatedEndpoint* const found = network.find(endpoint)) found->wake();
}

}  // namespace

std::unique_ptr<Endpoint> open_tcp_endpoint(Network& network, Nic& nic,
                                            std::function<void()> wake) {
    return std::make_unique<CheckedEndpoint>(network, nic, std::move(wake));
}

}  // namespace farside::sim
