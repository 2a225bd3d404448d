// A libFuzzer target for the TCP rail's handshake and frames. The input is what some connections
// send, in which pieces, and what the endpoint does meanwhile.

#include <cstdlib>
#include <deque>

#include "transport/tcp/endpoint.hpp"

namespace farside::tcp {
namespace {

// Numbers that a fuzzer soon finds.
constexpr std::uint64_t own_id = 1;
constexpr std::uint64_t peers_id = 2;
constexpr std::uint64_t own_secret = 0;

class Input {
  public:
    explicit Input(ByteView bytes) : rest_(bytes) {}

    bool empty() const { return rest_.empty(); }
    ByteView take(std::size_t most) {
        const ByteView taken = rest_.first(std::min(most, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }
    std::size_t number() { return empty() ? 0 : std::to_integer<std::size_t>(take(1)[0]); }

  private:
    ByteView rest_;
};

class FedSockets final : public Sockets {
  public:
    explicit FedSockets(Input& input) : input_(input) {}

    os::Prospect prospect_of(const os::IpAddress& /*destination*/) const override { return {}; }
    std::unique_ptr<Socket> connect(const os::SocketAddress& /*address*/) override {
        return std::make_unique<FedSocket>(*this);
    }
    std::unique_ptr<Socket> accept() override {
        return input_.number() % 2 == 0 ? nullptr : std::make_unique<FedSocket>(*this);
    }
    void watch_listeners(bool /*watched*/) override {}
    std::span<const Ready> ready() override {
        ready_.clear();
        for (const FedSocket* socket : open_) {
            if (input_.number() % 2 != 0) ready_.push_back({socket->owner, true});
        }
        if (open_.size() < 6) ready_.push_back({nullptr, true});
        return ready_;
    }
    int descriptor() const override { return -1; }
    Clock::time_point now() const override { return Clock::time_point(1h); }

    std::size_t open() const { return open_.size(); }

  private:
    struct FedSocket final : Socket {
        explicit FedSocket(FedSockets& its_all) : all(its_all) { all.open_.push_back(this); }
        FedSocket(const FedSocket&) = delete;
        FedSocket& operator=(const FedSocket&) = delete;
        ~FedSocket() override { std::erase(all.open_, this); }

        std::ptrdiff_t read(std::span<const os::Bytes> pieces) override {
            const std::size_t wanted = all.input_.number();
            if (wanted == 255) return -EAGAIN;
            std::size_t room = 0;
            for (const os::Bytes piece : pieces) room += piece.size();
            const ByteView bytes = all.input_.take(std::min(wanted, room));
            EndpointEvents::scatter(bytes, pieces);
            return std::ssize(bytes);
        }
        std::ptrdiff_t write(std::span<const ByteView> pieces) override {
            Blob written;  // so that the sanitizer sees every byte
            for (const ByteView piece : pieces) append(written, piece.data(), piece.size());
            const auto most = static_cast<std::ptrdiff_t>(all.input_.number());
            return most == 0 ? std::ssize(written) : std::min(most, std::ssize(written));
        }
        void watch(void* its_owner, bool /*for_room*/) override { owner = its_owner; }
        void finish_writing() override {}
        void abandon() override {}
        Backlog backlog() const override { return {true, true, all.input_.number() % 2 != 0}; }

        FedSockets& all;
        void* owner = nullptr;
    };

    Input& input_;
    std::vector<FedSocket*> open_;
    std::vector<Ready> ready_;
};

// Payloads get a place of exactly their size, as the sanitizer checks.
class Engine final : public EndpointEvents {
  public:
    explicit Engine(Input& input) : input_(input) {}

    std::optional<Places> place(ByteView head, std::size_t payload_bytes,
                                std::size_t arrived) override {
        if (head.size() != head_bytes || head_bytes + payload_bytes > longest_message ||
            arrived >= payload_bytes)
            std::abort();
        if (head[0] == std::byte{0}) return std::nullopt;
        // In up to two pieces, which may not reach to the end.
        const std::size_t choice = input_.number();
        homes_.clear();
        places_.clear();
        for (std::size_t left = payload_bytes - arrived;
             choice != 1 && left != 0 && homes_.size() < 2;) {
            places_.emplace_back(homes_.emplace_back(choice == 0 ? left : std::min(left, choice)));
            left -= places_.back().size();
        }
        return places_;
    }
    void on_placed(ByteView /*head*/) override {
        if (places_.empty()) std::abort();
    }
    void on_message(ByteView message, int /*file*/) override {
        if (Blob(message.begin(), message.end()).empty()) std::abort();
    }
    void on_immediate(std::uint32_t /*data*/) override { std::abort(); }
    // The rail must not touch it afterwards.
    void on_done(void* context, std::string_view /*error*/) override {
        if (std::erase_if(lent, [&](const auto& each) { return each.get() == context; }) != 1)
            std::abort();
    }
    void on_lost(Destination /*destination*/, std::string_view /*why*/) override {}

    std::vector<std::unique_ptr<Blob>> lent;

  private:
    Input& input_;
    std::vector<Blob> homes_;
    std::vector<os::Bytes> places_;
};

void fuzz_connections(ByteView bytes) {
    Input input(bytes);
    Engine engine(input);
    auto sockets = std::make_unique<FedSockets>(input);
    const FedSockets& fed = *sockets;
    TcpEndpoint endpoint(std::move(sockets), {own_id, own_secret, {}}, 2);
    const Blob peer = Name{peers_id, 0, {{{Blob(4), 0}, 1}, {{Blob(16), 0}, 2}}}.pack();
    endpoint.resolve(peer);
    const Blob head(EndpointEvents::head_bytes);
    while (!input.empty()) {
        const std::size_t step = input.number() % 8;
        if (step == 0) {
            endpoint.tick();
        } else if (step == 1) {
            endpoint.send(peers_id, {head, {}});
        } else if (step == 2 && engine.lent.size() < 32) {
            Blob& payload = *engine.lent.emplace_back(std::make_unique<Blob>(300));
            const std::array list{os::Bytes(payload).last(7), os::Bytes(payload).first(100)};
            Outgoing message{head, payload, &payload};
            if (engine.lent.size() % 2 == 0) message.list = list;
            if (endpoint.send(peers_id, message) == Post::retry) engine.lent.pop_back();
        } else if (step == 3 && !engine.lent.empty()) {
            endpoint.take_back(engine.lent[input.number() % engine.lent.size()].get());
        } else if (step == 4) {
            endpoint.release(peers_id);
            endpoint.resolve(peer);
        } else {
            if (step == 5) endpoint.prepare_to_wait();
            endpoint.poll(engine);
        }
    }
    // Every socket now reads as ended, and all must be given back.
    endpoint.release(peers_id);
    for (int tick = 0; tick < 25; ++tick) endpoint.tick();
    endpoint.poll(engine);
    if (!engine.lent.empty() ||
        fed.open() > endpoint.remotes() * (1 + TcpEndpoint::most_bulk_channels))
        std::abort();
}

}  // namespace
}  // namespace farside::tcp

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
    farside::tcp::fuzz_connections({data, size});
    return 0;
}
