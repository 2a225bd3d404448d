#include "rma/engine.hpp"

#include <unistd.h>

#include "memory/nic_groups.hpp"

namespace farside::rma {
namespace {

// A forked child has neither our threads nor the right to speak for its parent, so what it inherits
// is never destroyed.
void abandon(std::shared_ptr<const void> object) {
    static auto* const abandoned = new std::vector<std::shared_ptr<const void>>;
    abandoned->push_back(std::move(object));
}

std::vector<std::size_t> nearest_workers(std::span<const RailSet> workers, RailList rails,
                                         std::span<const Distance> distances) {
    std::vector<std::uint32_t> extra_ns(workers.size(), UINT32_MAX);
    for (std::size_t worker = 0; worker < workers.size(); ++worker) {
        for (std::size_t rail = 0; rail < rails.size(); ++rail) {
            const RailInfo& info = rails[rail]->info();
            if (!workers[worker][rail] || info.within_host || info.address.ip.is_loopback())
                continue;
            extra_ns[worker] =
                std::min(extra_ns[worker], distances[rail].latency_ns - info.latency_ns);
        }
    }
    std::vector<std::size_t> nearest;
    for (std::size_t worker = 0; worker < workers.size(); ++worker) {
        if (extra_ns[worker] == std::ranges::min(extra_ns)) nearest.push_back(worker);
    }
    return nearest;
}

}  // namespace

std::shared_ptr<Engine> Engine::open(const Settings& settings, std::string name, Warn warn) {
    Rails rails = Rails::discover(settings);
    if (!rails.failure.ok()) throw Error(rails.failure);
    if (!rails.shortfall.empty()) log("warning: {}: {}", name, rails.shortfall);
    std::vector<RailSet> workers = group_for_workers(rails.open);
    return open(settings, std::move(name), std::move(warn),
                {Runtime::of_process(), os::HostId::of_this_thread(), std::move(rails.open),
                 std::move(workers)});
}

std::shared_ptr<Engine> Engine::open(const Settings& settings, std::string name, Warn warn,
                                     Surroundings surroundings) {
    std::shared_ptr<Engine> engine(
        new Engine(settings, std::move(name), std::move(warn), std::move(surroundings)),
        [](Engine* ended) {
            if (!ended->is_inherited()) delete ended;
        });
    for (const std::unique_ptr<Worker>& worker : engine->workers_) {
        if (engine->runtime().has_threads()) worker->start_thread();
    }
    return engine;
}

Engine::Engine(const Settings& settings, std::string name, Warn warn, Surroundings surroundings)
    : process_(::getpid()),
      rails_(std::move(surroundings.rails)),
      context_(surroundings.runtime, settings, std::move(name), rails_, surroundings.host,
               surroundings.workers.size(), std::move(warn)),
      packed_address_(context_.address.pack()),
      rails_of_workers_(std::move(surroundings.workers)),
      near_workers_(
          nearest_workers(rails_of_workers_, rails_, context_.registrar.distances().from_home())),
      streams_made_(context_.address.engine) {
    for (const RailSet& rails : rails_of_workers_)
        workers_.push_back(std::make_unique<Worker>(context_, workers_.size(), rails));
}

// Registrations must go before the endpoints, to which some providers bind them.
Engine::~Engine() {  // NOLINT(*-exception-escape): only if out of memory
    close(true);
    context_.leases.advance(runtime().now());
    for (const std::unique_ptr<Worker>& worker : workers_) {
        while (worker->run_copy()) {
        }
    }
    context_.registrar.cache().forget_buffers();
}

bool Engine::is_inherited() const { return process_ != ::getpid(); }

void Engine::close(bool tell_peers) {
    std::call_once(closing_, [&] {
        // Messages to peers that have gone already may never complete.
        const auto let_messages_leave = [&](Clock::duration patience) {
            wait([&] { return std::ranges::none_of(workers_, &Worker::is_sending); },
                 runtime().now() + patience);
        };
        for (const auto& worker : workers_) worker->stop_thread();
        let_messages_leave(150ms);
        for (const auto& worker : workers_) worker->end_traffic(tell_peers);
        for (const auto& worker : workers_) worker->send_last_answers(tell_peers);
        let_messages_leave(100ms);
        for (const auto& worker : workers_) worker->finish_closing();
        context_.leases.stop_waiting();
    });
}

RailSet Engine::rails_called_on() const {
    RailSet called;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        called[rail] = context_.called_on.at(rail);
    return called;
}

// When the last copy of the result goes, release(object) is called.
template <typename T, typename Release>
std::shared_ptr<T> Engine::hand_out(std::shared_ptr<T> object, Release release) {
    T* const pointer = object.get();
    return {pointer,
            [engine = shared_from_this(), held = std::move(object), release](T* same) mutable {
                if (engine->is_inherited()) return abandon(std::move(held));
                release(*same);
                held.reset();
                engine.reset();
            }};
}

std::shared_ptr<const LocalRegion> Engine::expose(
    const std::function<std::unique_ptr<LocalRegion>(Registrar&)>& make) {
    const std::shared_ptr<const LocalRegion> region = make(context_.registrar);
    {
        const std::scoped_lock lock(regions_mutex_);
        regions_[region.get()].region = region;
    }
    context_.leases.expose(*region);
    if (region->key.type == MemoryType::cuda) gpu_worker_ = worker_near(*region);
    for (const std::unique_ptr<Worker>& worker : workers_) {
        const Worker::Turn turn(*worker);
        turn.context().regions.add(region);
        turn.context().devices.add(*region);
    }
    return hand_out(region, [this](const LocalRegion& unwanted) {
        begin_revoke(unwanted);
        wait([&] { return try_finish_revoke(unwanted); }, Clock::time_point::max());
    });
}

void Engine::begin_revoke(const LocalRegion& region) {
    {
        const std::scoped_lock lock(regions_mutex_);
        const auto found = regions_.find(&region);
        if (found == regions_.end() || std::exchange(found->second.revoking, true)) return;
    }
    context_.leases.begin_revoke(region, runtime().now());
    for (const std::unique_ptr<Worker>& worker : workers_) {
        const Worker::Turn turn(*worker);
        turn.context().regions.remove(region.key.region);
        turn.context().devices.remove(region);
        for (const auto& [rail, endpoint] : turn.context().endpoints)
            endpoint->let_go(region.range);
    }
}

bool Engine::try_finish_revoke(const LocalRegion& region) {
    std::unique_lock lock(regions_mutex_);
    const auto found = regions_.find(&region);
    if (found == regions_.end()) return true;
    // Beyond this list and the caller's handle, jobs and requests that use its memory hold it.
    if (found->second.region.use_count() > 2) return false;
    lock.unlock();
    if (!context_.leases.try_finish_revoke(region, runtime().now())) return false;
    lock.lock();
    regions_.erase(&region);
    return true;
}

std::shared_ptr<Peer> Engine::add_peer(ByteView address, std::string name,
                                       std::optional<Preference> preference) {
    std::size_t home = gpu_worker_or(near_workers_[context_.address.engine % near_workers_.size()]);
    for (std::size_t worker = workers_.size(); preference && worker-- != 0;) {
        if ((workers_[worker]->rails() & preference->ours).any()) home = worker;
    }
    auto peer = std::make_shared<Peer>(context_.address, rails_, Address::unpack(address),
                                       std::move(name), preference, workers_.size(), home);
    ++peer->handles;
    return hand_out(std::move(peer), [this](Peer& unwanted) { release(unwanted); });
}

void Engine::release(Peer& peer) {
    if (--peer.handles != 0) return;
    for (const std::unique_ptr<Worker>& worker : workers_) {
        const Worker::Turn turn(*worker);
        turn.initiator().release(peer);
        turn.initiator().advance();
    }
}

void Engine::drop(Peer& peer) {
    peer.fail("was dropped; add it again");
    for (const std::unique_ptr<Worker>& worker : workers_) {
        const Worker::Turn turn(*worker);
        Connection* const connection = peer.connections[turn.context().index];
        if (connection == nullptr) continue;
        turn.context().read_clock();
        turn.initiator().activate(*connection);
        turn.initiator().advance();
    }
}

Status Engine::watch(Peer& peer) {
    const Worker::Turn turn(*workers_[peer.home()]);
    turn.initiator().connection_to(peer).watch();
    return peer.status();
}

std::shared_ptr<RemoteRegion> Engine::unpack(Peer& peer, ByteView key) {
    if (peer.has_failed()) throw Error(peer.status());
    auto unpacked = std::make_shared<RemoteRegion>(peer.shared_from_this(), key);
    ++peer.handles;
    std::shared_ptr<RemoteRegion> region =
        hand_out(std::move(unpacked), [this](RemoteRegion& unwanted) {
            for (const std::unique_ptr<Worker>& worker : workers_)
                Worker::Turn(*worker).initiator().release(unwanted);
            release(unwanted.peer());
        });
    if (region->worth_mapping()) lease(*region);
    return region;
}

void Engine::lease(RemoteRegion& region) {
    const std::shared_ptr<Stream> stream = new_stream_to(region.peer());
    // Connecting has a deadline of its own, with a better message.
    if (!stream->wait(stream->lease(region).id(), runtime().now() + (2 * context_.timeout)))
        throw Error(Fault::timed_out, "{} does not answer; is it stopped?", region.peer().name());
    if (stream->has_failed()) throw Error(stream->failure());
}

Path Engine::explain(RemoteRegion& region, std::size_t bytes) {
    lease(region);
    const Worker::Turn turn(*workers_[region.peer().home()]);
    Binding& binding = *region.bindings[turn.context().index];
    if (!binding.status.ok()) throw Error(binding.status);
    if (region.peer().has_failed()) throw Error(region.peer().status());
    return binding.connection.explain(binding, bytes);
}

std::shared_ptr<Stream> Engine::new_stream(Fencing fencing) {
    const std::size_t next = near_workers_[streams_made_++ % near_workers_.size()];
    return new_stream_on(gpu_worker_or(next), fencing);
}

std::size_t Engine::worker_near(const LocalRegion& region) const {
    const std::vector<std::size_t> nearest =
        nearest_workers(rails_of_workers_, rails_, region.distances);
    return nearest[context_.address.engine % nearest.size()];
}

std::shared_ptr<Stream> Engine::new_stream_to(const Peer& peer) {
    return new_stream_on(peer.home());
}

std::shared_ptr<Stream> Engine::new_stream_on(std::size_t worker, Fencing fencing) {
    return std::make_shared<Stream>(shared_from_this(), *workers_.at(worker), fencing);
}

bool Engine::wait(const std::function<bool()>& done, Clock::time_point deadline) {
    const auto poll_all = [&](bool attentive, Clock::time_point now) {
        return poll(attentive, now, CopyWorker::Length::brief);
    };
    return wait_until(runtime(), poll_all, done, deadline);
}

void Engine::report_events() {
    context_.reports_events = true;
    open_door(context_.events);
}

std::shared_ptr<RemoteRegion> Engine::door_of(Peer& peer) {
    return unpack(peer, RemoteRegion::key_of_door(peer.address().engine).pack());
}

void Engine::open_door(AmHandler& handler) {
    const auto door = std::make_shared<LocalRegion>();
    door->key = RemoteRegion::key_of_door(own_address().engine);
    set_am_handler(handler);
    for (const std::unique_ptr<Worker>& worker : workers_)
        Worker::Turn(*worker).context().regions.add(door);
}

void Engine::look_for_events() {
    const Clock::time_point now = runtime().now();
    poll(now - looked_at_.exchange(now) < 100us, now, CopyWorker::Length::brief);
}

bool Engine::busy() {
    return std::ranges::any_of(workers_, [](const std::unique_ptr<Worker>& worker) {
        return Worker::Turn(*worker).initiator().busy();
    });
}

}  // namespace farside::rma
