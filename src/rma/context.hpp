// What the parts of an engine, and those of one worker, have in common.
#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "base/settings.hpp"
#include "memory/device_regions.hpp"
#include "memory/region.hpp"
#include "os/cpu_counters.hpp"
#include "rma/am/am_handler.hpp"
#include "rma/am/event_queue.hpp"
#include "rma/copy_worker.hpp"
#include "rma/initiator/unconfirmed.hpp"
#include "rma/runtime.hpp"
#include "rma/target/leases.hpp"
#include "rma/target/region_table.hpp"
#include "rma/wire/links.hpp"

namespace farside::rma {

// Gets one warning for each rail that is lost, under a worker's lock.
using Warn = std::function<void(std::size_t rail, const std::string& warning)>;

// Any worker may use it. A transfer needs none of its locks.
struct EngineContext {
    EngineContext(Runtime& its_runtime, Settings its_settings, std::string its_name,
                  RailList its_rails, os::HostId host, std::size_t workers, Warn its_warn);

    // Silence is counted in ticks, and not by the clock, so that a time in which this process was
    // stopped is held against nobody.
    Clock::duration tick() const { return std::min<Clock::duration>(timeout / 20, 500ms); }
    unsigned ticks_in_timeout() const { return static_cast<unsigned>(timeout / tick()) - 1; }

    void warn_of_lost_rail(std::size_t rail, const std::string& warning) {
        if (!reported_lost.at(rail).exchange(true)) warn(rail, warning);
    }

    Runtime& runtime;
    const Settings settings;
    const Clock::duration timeout;
    const std::string name;  // for logs
    const RailList rails;
    const Address address;
    const std::uint64_t public_id;
    const Warn warn;

    std::vector<recycled::Pool> pools;  // by worker. A session may keep a buffer of any
    Fallbacks fallbacks;
    Registrar registrar;
    Sessions sessions;
    Leases leases;
    UnconfirmedSessions unconfirmed;
    EventQueue events;
    std::atomic<bool> reports_events = false;
    std::atomic<std::uint64_t> notices_made = 0;
    std::atomic<AmHandler*> am_handler = nullptr;
    std::array<std::atomic<bool>, most_rails> called_on{};
    std::array<std::atomic<bool>, most_rails> reported_lost{};
};

// It needs the worker's lock.
class WorkerContext {
  public:
    // Opens the endpoints of its `own` rails.
    WorkerContext(EngineContext& its_engine, std::size_t its_index, const RailSet& own,
                  CopyWorker::Locked locked);

    struct OpenEndpoint {
        std::size_t rail;
        std::unique_ptr<Endpoint> endpoint;
    };

    // On another worker's rail, this opens an endpoint of ours. Throws on failure.
    Link& open_link(std::size_t rail, ByteView name);
    [[gnu::always_inline]] Clock::time_point read_clock() { return now = runtime_.now(); }
    // For FARSIDE_STATS and FARSIDE_LOG.
    static void note_copy(const Link& link, bool write, std::size_t bytes, Clock::duration time);
    // It is not repeated until another has come between.
    void warn(std::size_t rail, const char* warning);

    EngineContext& engine;
    const std::size_t index;
    const RailSet rails;
    // By rail, from host memory. Other workers' rails count as far.
    const std::vector<Distance> distances;
    recycled::Pool& pool;
    Clock::time_point now;  // as last read
    std::uint32_t ticks = 0;

    std::vector<OpenEndpoint> endpoints;
    Links links;
    // Each worker has its own lists of the engine's regions.
    RegionTable regions;
    DeviceRegions devices;
    CopyWorker copies;

  private:
    Endpoint& endpoint_on(std::size_t rail);

    Runtime& runtime_ = engine.runtime;
    std::shared_ptr<os::CpuCounters> counters_;
    std::string last_warning_;
};

}  // namespace farside::rma
