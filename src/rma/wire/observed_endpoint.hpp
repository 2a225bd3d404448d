#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/settings.hpp"
#include "observe/tally.hpp"
#include "os/cpu_counters.hpp"
#include "transport/rail.hpp"

namespace farside::rma {

// Stands in front of an endpoint for FARSIDE_STATS and FARSIDE_LOG, which so cost nothing when off.
class ObservedEndpoint final : public Endpoint, private EndpointEvents {
  public:
    // A worker's endpoints share the `counters`, since a processor has only a few.
    ObservedEndpoint(std::unique_ptr<Endpoint> inner, std::string process, std::string rail,
                     const Settings& settings, std::shared_ptr<os::CpuCounters> counters);

    void print_statistics() const;

    const Blob& name() const override { return inner_->name(); }
    const Origin& origin() const override { return inner_->origin(); }
    Destination resolve(ByteView name) override { return inner_->resolve(name); }
    void release(Destination destination) override { inner_->release(destination); }
    Post send(Destination destination, const Outgoing& message) override;
    std::size_t transfer(Destination destination, const Transfer& transfer) override;
    std::shared_ptr<shm::CrossMemory> cross_memory(Destination to) override {
        return inner_->cross_memory(to);
    }
    // For a transfer through cross_memory(), which passes this by.
    void note_copy(bool write, std::size_t bytes, Clock::duration time);
    void take_back(void* context) override { inner_->take_back(context); }
    void let_go(ByteView range) override { inner_->let_go(range); }
    void reset(Destination to) override { inner_->reset(to); }
    std::string describe_attempts(Destination to) const override {
        return inner_->describe_attempts(to);
    }
    bool poll(EndpointEvents& events) override;
    void tick() override { inner_->tick(); }
    bool sending() const override { return inner_->sending(); }
    int prepare_to_wait() override { return inner_->prepare_to_wait(); }

  private:
    struct Reading {
        Clock::time_point time;
        std::optional<os::CpuCounters::Pair> counts;
    };
    struct Cost {
        Tally tally;
        std::optional<os::CpuCounters::Pair> counts;
    };

    Reading read() const;
    void charge(Cost& cost, std::size_t bytes, const Reading& start) const;
    void log_packet(const char* verb, ByteView bytes, std::size_t total) const;

    std::optional<Places> place(ByteView head, std::size_t payload_bytes,
                                std::size_t arrived) override;
    void on_placed(ByteView head) override;
    void on_message(ByteView message, int file) override;
    void on_immediate(std::uint32_t data) override { events_->on_immediate(data); }
    void on_done(void* context, std::string_view error) override;
    void on_lost(Destination destination, std::string_view why) override;

    std::unique_ptr<Endpoint> inner_;
    std::string process_;
    std::string rail_;
    bool logs_;
    bool counts_;
    std::shared_ptr<os::CpuCounters> counters_;
    EndpointEvents* events_ = nullptr;  // during a poll
    std::size_t received_ = 0;          // in it
    Cost sending_;
    Cost transferring_;
    Cost completing_;
};

}  // namespace farside::rma
