// An engine's life, and the handles that it gives out.

#include "rma/engine.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/identity.hpp"
#include "rma/observed_rail.hpp"

namespace farside::rma {
namespace {

Rails open_rails(const Settings& settings, const std::string& name) {
    Rails rails = Rails::discover(settings);
    if (!rails.failure.ok()) throw Error(rails.failure);
    if (!settings.stats && !settings.log_packets) return rails;
    const auto counters = std::make_shared<os::CpuCounters>();
    for (std::unique_ptr<Rail>& rail : rails.open)
        rail = std::make_unique<ObservedRail>(std::move(rail), name, settings, counters);
    return rails;
}

Address address_of(RailList rails) {
    Address address{os::random_number(), os::HostId::of_this_thread(), {}};
    for (const std::unique_ptr<Rail>& rail : rails) address.rails.push_back(rail->info().address);
    return address;
}

// A forked child has neither our thread nor the right to speak for its parent, so what it inherits
// is never destroyed.
template <typename T>
void abandon(std::shared_ptr<T>& object) {
    static auto* const abandoned = new std::vector<std::shared_ptr<T>>;
    abandoned->push_back(std::move(object));
}

}  // namespace

std::shared_ptr<Engine> Engine::open(const Settings& settings, std::string name, Warn warn) {
    std::shared_ptr<Engine> owner(new Engine(settings, std::move(name), std::move(warn)),
                                  [](Engine* engine) {
                                      if (engine->process_ == ::getpid()) delete engine;
                                  });
    owner->thread_.emplace(
        [engine = owner.get()](ProgressThread& thread, std::vector<pollfd>& wakers) {
            return engine->background_round(thread, wakers);
        });
    return owner;
}

Engine::Engine(const Settings& settings, std::string name, Warn warn)
    : process_(::getpid()),
      name_(std::move(name)),
      rails_(open_rails(settings, name_)),
      address_(address_of(rails_.open)),
      packed_addresses_{address_.pack()},
      mail_(3 * settings.timeout),
      registrar_(address_.engine, rails_.open, mutex_),
      switchboard_{address_,
                   rails_.open,
                   mail_,
                   settings.timeout,
                   [this, tell = std::move(warn)](std::size_t rail, const std::string& warning) {
                       if (!reported_lost_[rail]) tell(rail, warning);
                       reported_lost_.set(rail);
                   },
                   {},
                   {}},
      target_(address_.engine, mail_, settings.timeout),
      initiator_(switchboard_, registrar_),
      batcher_(initiator_) {}

Engine::~Engine() { close(true); }  // NOLINT(*-exception-escape): only if out of memory

void Engine::close(bool tell_peers) {
    if (thread_) thread_->stop();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    batcher_.send_due(Clock::time_point::max(), true);
    initiator_.close(tell_peers);
    target_.close(tell_peers);
    // Messages to peers that have gone already may never complete.
    const Clock::time_point deadline = Clock::now() + 250ms;
    while (
        (mail_.busy() || initiator_.busy() || std::ranges::any_of(rails_.open, &Rail::sending)) &&
        Clock::now() < deadline) {
        if (!serve_rails()) std::this_thread::yield();
    }
    initiator_.abandon_transfers();
    for (const std::unique_ptr<Rail>& rail : rails_.open) {
        if (const auto* observed = dynamic_cast<ObservedRail*>(rail.get()))
            observed->print_statistics();
    }
}

const Blob& Engine::address() {
    const std::scoped_lock lock(mutex_);
    return packed_addresses_.back();
}

RailSet Engine::rails_called_on() {
    const std::scoped_lock lock(mutex_);
    RailSet called;
    for (std::size_t i = 0; i < rails_.open.size(); ++i)
        called[i] = target_.was_called_on(*rails_.open[i]);
    return called;
}

// The handle lets go of the object under the lock.
template <typename T>
std::shared_ptr<T> Engine::guard(std::shared_ptr<T> object) {
    T* const pointer = object.get();
    return {pointer, [engine = shared_from_this(), held = std::move(object)](T* /*same*/) mutable {
                if (engine->process_ != ::getpid()) return abandon(held);
                if constexpr (std::same_as<T, const LocalRegion>) engine->revoke(*held);
                const std::scoped_lock lock(engine->mutex_);
                held.reset();
            }};
}

std::shared_ptr<const LocalRegion> Engine::expose(
    const std::function<std::unique_ptr<LocalRegion>(Registrar&)>& make) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<const LocalRegion> region = make(registrar_);
    target_.expose(*region);
    registrar_.devices().add(*region);
    lock.unlock();
    return guard(std::move(region));
}

void Engine::revoke(const LocalRegion& region) {
    {
        const std::scoped_lock lock(mutex_);
        target_.withdraw(region);
    }
    const auto out_of_reach = [&] {
        const std::scoped_lock lock(mutex_);
        return !target_.still_lent(region);
    };
    wait(out_of_reach, Clock::time_point::max());
    const std::scoped_lock lock(mutex_);
    target_.forget(region);
    registrar_.devices().remove(region);
}

std::shared_ptr<Peer> Engine::add_peer(ByteView address, std::string name,
                                       std::optional<Preference> preference) {
    auto peer = std::make_shared<Peer>(switchboard_, Address::unpack(address), std::move(name));
    if (preference) peer->preference = std::make_unique<Preference>(*preference);
    return guard(std::move(peer));
}

void Engine::drop(Peer& peer) {
    const std::scoped_lock lock(mutex_);
    initiator_.drop(peer);
}

Status Engine::watch(Peer& peer) {
    const std::scoped_lock lock(mutex_);
    if (!peer.watched) initiator_.watch(peer);
    return peer.status();
}

std::shared_ptr<RemoteRegion> Engine::unpack(Peer& peer, ByteView key) {
    std::unique_lock lock(mutex_);
    if (!peer.status().ok()) throw Error(peer.status());
    auto unpacked = std::make_shared<RemoteRegion>(peer.shared_from_this(), key);
    const bool map = unpacked->worth_mapping();
    lock.unlock();
    std::shared_ptr<RemoteRegion> region = guard(std::move(unpacked));
    if (map) borrow(*region);
    return region;
}

void Engine::borrow(RemoteRegion& region) {
    const auto operation = std::make_shared<Operation>();
    operation->work.region = &region;
    operation->only_borrows = true;
    enqueue(*std::make_shared<Stream>(), operation);
    // Connecting has a deadline of its own, with a better message.
    if (!wait([&] { return operation->done.load(); }, Clock::now() + (2 * switchboard_.timeout))) {
        throw Error(Fault::timed_out, "{} does not answer; is it stopped?", region.peer().name());
    }
    if (!operation->status.ok()) throw Error(operation->status);
}

Path Engine::explain(RemoteRegion& region, std::size_t bytes) {
    borrow(region);
    const std::scoped_lock lock(mutex_);
    if (!region.status().ok()) throw Error(region.status());
    if (!region.peer().status().ok()) throw Error(region.peer().status());
    return initiator_.explain(region, bytes);
}

void Engine::take_letters(Addressee& addressee) {
    const std::scoped_lock lock(mutex_);
    target_.take_letters(addressee);
}

}  // namespace farside::rma
