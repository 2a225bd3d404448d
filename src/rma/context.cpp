#include "rma/context.hpp"

#include "base/log.hpp"
#include "rma/wire/observed_endpoint.hpp"

namespace farside::rma {
namespace {

Address address_of(std::uint64_t engine, os::HostId host, RailList rails) {
    Address address{engine, host, {}};
    for (const std::unique_ptr<Domain>& rail : rails) address.rails.push_back(rail->info().address);
    return address;
}

std::vector<Distance> favour(const RailSet& own, std::vector<Distance> distances) {
    for (std::size_t rail = 0; rail < distances.size(); ++rail) {
        if (own[rail]) continue;
        distances[rail].latency_ns += 1'000'000;
        distances[rail].megabytes_per_second /= 1024;
    }
    return distances;
}

}  // namespace

EngineContext::EngineContext(Runtime& its_runtime, Settings its_settings, std::string its_name,
                             RailList its_rails, os::HostId host, std::size_t workers,
                             Warn its_warn)
    : runtime(its_runtime),
      settings(std::move(its_settings)),
      timeout(settings.timeout),
      name(std::move(its_name)),
      rails(its_rails),
      address(address_of(runtime.random(), host, rails)),
      public_id(address.public_id()),
      warn(std::move(its_warn)),
      pools(workers),
      fallbacks(name),
      registrar(address.engine, rails, Distances(rails, runtime.has_machine()), fallbacks,
                [this] { return runtime.random(); }),
      leases(rails, timeout, fallbacks),
      events(settings.unread_notifications.value_or(64 * MiB)) {}

WorkerContext::WorkerContext(EngineContext& its_engine, std::size_t its_index, const RailSet& own,
                             CopyWorker::Locked locked)
    : engine(its_engine),
      index(its_index),
      rails(own),
      distances(favour(own, engine.registrar.distances().from_home())),
      pool(engine.pools[index]),
      now(engine.runtime.now()),
      links(pool, now),
      copies(std::move(locked), engine.runtime.has_threads()) {
    endpoints.reserve(engine.rails.size());  // one may be opened while another is polled
    for (std::size_t rail = 0; rail < engine.rails.size(); ++rail) {
        if (own[rail]) endpoint_on(rail);
    }
}

Endpoint& WorkerContext::endpoint_on(std::size_t rail) {
    const auto found = std::ranges::find(endpoints, rail, &OpenEndpoint::rail);
    if (found != endpoints.end()) return *found->endpoint;
    std::unique_ptr<Endpoint> endpoint = engine.rails[rail]->open_endpoint();
    if (engine.settings.stats || engine.settings.log_packets) {
        if (!counters_) counters_ = std::make_shared<os::CpuCounters>();
        endpoint = std::make_unique<ObservedEndpoint>(std::move(endpoint), engine.name,
                                                      engine.address.rails[rail].name,
                                                      engine.settings, counters_);
    }
    endpoints.push_back({rail, std::move(endpoint)});
    return *endpoints.back().endpoint;
}

Link& WorkerContext::open_link(std::size_t rail, ByteView name) {
    return links.open(endpoint_on(rail), rail, engine.rails[rail]->info(), name);
}

void WorkerContext::note_copy(const Link& link, bool write, std::size_t bytes,
                              Clock::duration time) {
    if (auto* const observed = dynamic_cast<ObservedEndpoint*>(link.endpoint))
        observed->note_copy(write, bytes, time);
}

void WorkerContext::warn(std::size_t rail, const char* warning) {
    if (std::exchange(last_warning_, warning) != warning)
        log("warning: {}: rail {}: {}", engine.name, engine.address.rails[rail].name, warning);
}

}  // namespace farside::rma
