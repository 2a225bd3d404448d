// Times how posting scales from one thread to two, each on a worker of its own, over a rail that
// costs next to nothing. A thread drives the target's worker too, so that each needs just one core.

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "rma/cost/unthreaded.hpp"
#include "rma/engine.hpp"

namespace farside {
namespace {

constexpr std::size_t most_threads = 2;

// Both of its ends belong to one thread. Its name is its address.
class alignas(128) FreeEndpoint final : public Endpoint {
  public:
    FreeEndpoint() { Encoder{name_}(reinterpret_cast<Destination>(this)); }

    Destination resolve(ByteView name) override { return rma::decode<Destination>(name); }
    void release(Destination /*destination*/) override {}
    Post send(Destination destination, const Outgoing& message) override {
        FreeEndpoint& far = *reinterpret_cast<FreeEndpoint*>(destination);
        if (far.count_ == far.messages_.size()) return Post::retry;
        Message& slot = far.messages_.at(far.count_++);
        slot.size = message.size();
        message.copy_to(slot.bytes.data());
        return Post::done;
    }
    bool poll(EndpointEvents& events) override {
        const std::size_t count = std::exchange(count_, 0);
        for (const Message& each : std::span(messages_).first(count))
            events.deliver({each.bytes.data(), each.size});
        return count != 0;
    }
    bool sending() const override { return false; }
    int prepare_to_wait() override { return -1; }

  private:
    struct Message {
        std::size_t size;
        std::array<std::byte, usual_message> bytes;
    };

    std::size_t count_ = 0;
    std::array<Message, 8> messages_{};
};

class FreeDomain final : public Domain {
  public:
    explicit FreeDomain(std::size_t index) {
        const std::string name = fmt::format("free{}", index);
        info_.address = {name, name, endpoint_->name(), {}, usual_message};
    }
    std::unique_ptr<RailMemory> register_memory(os::Bytes /*range*/,
                                                const RegionOptions& /*options*/,
                                                bool /*writable*/) override {
        return nullptr;
    }
    std::unique_ptr<Endpoint> open_endpoint() override { return std::move(endpoint_); }

  private:
    std::unique_ptr<Endpoint> endpoint_ = std::make_unique<FreeEndpoint>();
};

std::shared_ptr<rma::Engine> open_engine(rma::Runtime& runtime, std::uint64_t host) {
    rma::Engine::Surroundings surroundings{runtime, {host, host}, {}, {}};
    for (std::size_t rail = 0; rail < most_threads; ++rail) {
        surroundings.rails.push_back(std::make_unique<FreeDomain>(rail));
        surroundings.workers.push_back(RailSet().set(rail));
    }
    return rma::Engine::open({}, "the benchmark", {}, std::move(surroundings));
}

// All threads put to one region of one peer.
class Bench {
  public:
    // In millions of puts a second. Each thread flushes after so many.
    double rate(std::size_t threads, std::size_t between_flushes) const {
        const std::size_t rounds = 8'000'000 / (between_flushes + 20);
        std::vector<std::jthread> running;
        running.reserve(threads);
        const Clock::time_point start = Clock::now();
        for (std::size_t worker = 0; worker < threads; ++worker)
            running.emplace_back([=, this] { post(worker, rounds, between_flushes); });
        running.clear();
        return static_cast<double>(threads * rounds * between_flushes) /
               in_seconds(Clock::now() - start) / 1e6;
    }

  private:
    void post(std::size_t worker, std::size_t rounds, std::size_t between_flushes) const {
        const std::shared_ptr<rma::Stream> stream = initiator_->new_stream_on(worker);
        const std::size_t offset = worker * os::page_size();
        std::uint64_t value = 0;
        for (; rounds != 0; --rounds) {
            for (std::size_t left = between_flushes; left != 0; --left)
                stream->put(*remote_, offset, &++value, sizeof value);
            for (const std::uint64_t mark = stream->begin_flush(); !stream->has_finished(mark);) {
                const Clock::time_point now = Clock::now();
                target_->workers()[worker]->poll(true, now, rma::CopyWorker::Length::brief);
                stream->poll(true, now);
            }
        }
        if (stream->has_failed() || std::memcmp(&region_->range[offset], &value, sizeof value) != 0)
            throw Error("the last put has not arrived");
    }

    Unthreaded runtime_;
    std::shared_ptr<rma::Engine> initiator_ = open_engine(runtime_, 1);
    std::shared_ptr<rma::Engine> target_ = open_engine(runtime_, 2);
    std::shared_ptr<const LocalRegion> region_ = target_->expose([](Registrar& registrar) {
        return registrar.allocate(most_threads * os::page_size(), Rights::read_write);
    });
    std::shared_ptr<rma::RemoteRegion> remote_ = initiator_->unpack(
        *initiator_->add_peer(target_->address(), "the target"), region_->packed_key);
};

}  // namespace
}  // namespace farside

int main() {  // NOLINT(*-exception-escape)
    const farside::Bench bench;
    for (const std::size_t between_flushes : {1UL, 256UL}) {
        // The machine's speed drifts, so each figure is compared with the one taken next to it.
        std::array<std::pair<double, double>, 15> rounds;
        for (auto& [ratio, one] : rounds) {
            one = bench.rate(1, between_flushes);
            ratio = bench.rate(2, between_flushes) / one;
        }
        std::ranges::sort(rounds);
        const auto [ratio, one] = rounds[rounds.size() / 2];
        fmt::print(
            "a flush after {:3} puts: {:5.1f} M puts/s on one thread, {:5.1f} on two, ratio "
            "{:.2f}\n",
            between_flushes, one, one * ratio, ratio);
    }
}
