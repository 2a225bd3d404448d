#pragma once

#include <memory>
#include <string>

#include "base/settings.hpp"
#include "observe/tally.hpp"
#include "os/cpu_counters.hpp"
#include "transport/rail.hpp"

namespace farside::rma {

// Stands in front of a rail for FARSIDE_STATS and FARSIDE_LOG, which so cost nothing when off.
class ObservedRail final : public Rail, private RailEvents {
  public:
    // An engine's rails share the `counters`, since a processor has only a few.
    ObservedRail(std::unique_ptr<Rail> rail, std::string process, const Settings& settings,
                 std::shared_ptr<os::CpuCounters> counters);

    void print_statistics() const;

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                bool writable) override {
        return rail_->register_memory(range, options, writable);
    }
    Destination resolve(ByteView endpoint) override { return rail_->resolve(endpoint); }
    bool send(Destination destination, Parts message, int file) override;
    Post transfer(Destination destination, const Transfer& transfer) override;
    bool is_clogged() override { return rail_->is_clogged(); }
    bool restart(RailEvents& events) override;
    bool poll(RailEvents& events) override;
    bool sending() const override { return rail_->sending(); }
    int wait_fd() const override { return rail_->wait_fd(); }
    bool ready_to_wait() override { return rail_->ready_to_wait(); }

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
    void log_packet(const char* verb, ByteView bytes) const;

    void on_message(Rail& rail, ByteView message, os::Fd file) override;
    void on_transfer(std::uint64_t serial, std::string_view error) override;
    void on_lost(Rail& rail, Destination destination, std::string_view why) override;

    std::unique_ptr<Rail> rail_;
    std::string process_;
    bool logs_;
    bool counts_;
    std::shared_ptr<os::CpuCounters> counters_;
    RailEvents* events_ = nullptr;  // during a poll
    std::size_t received_ = 0;      // in it
    Cost sending_;
    Cost transferring_;
    Cost completing_;
};

}  // namespace farside::rma
