#include "rma/engine.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/identity.hpp"

namespace farside::rma {
namespace {

Rails open_rails(const Settings& settings) {
    Rails rails = Rails::discover(settings);
    if (!rails.failure.ok()) throw Error(rails.failure);
    return rails;
}

Address address_of(RailList rails) {
    Address address{os::random_number(), os::HostId::of_this_thread(), {}};
    for (const std::unique_ptr<Rail>& rail : rails) address.rails.push_back(rail->info().address);
    return address;
}

const Key& key_of(const RemoteRegion& region, const Switchboard& board) {
    if (!region.peer().is_on(board))
        throw Error("the region and the stream are of different engines");
    return region.key();
}

void check(const Work& work, const Switchboard& board) {
    if (work.region != nullptr) {
        work.layout.check(key_of(*work.region, board), work.write ? Rights::write : Rights::read);
    }
    if (work.update)
        key_of(*work.update->region, board).check(work.update->offset, work.update->atomic);
}

// One such piece sends them all by RDMA.
void find_device_memory(Operation& operation, const DeviceRegions& devices) {
    const Layout& layout = operation.work.layout;
    try {
        for (std::size_t i = 0; i < layout.pieces(); ++i) {
            const Piece piece = layout.at(i);
            const LocalRegion* region =
                devices.find({static_cast<std::byte*>(piece.local), piece.bytes});
            if (region == nullptr || operation.device) continue;
            operation.device = region->registration;
            operation.device_distances = region->distances;
        }
    } catch (const Error& error) {
        operation.fail(error.status());
    }
}

// A forked child has neither our thread nor the right to speak for its parent, so what it inherits
// is never destroyed.
template <typename T>
void abandon(std::shared_ptr<T>& object) {
    static auto* const abandoned = new std::vector<std::shared_ptr<T>>;
    abandoned->push_back(std::move(object));
}

}  // namespace

std::shared_ptr<Engine> Engine::open(const Settings& settings) {
    std::shared_ptr<Engine> owner(new Engine(settings), [](Engine* engine) {
        if (engine->process_ == ::getpid()) delete engine;
    });
    owner->thread_.emplace([engine = owner.get()](std::vector<pollfd>& wakers) {
        return engine->background_round(wakers);
    });
    return owner;
}

Engine::Engine(const Settings& settings)
    : process_(::getpid()),
      rails_(open_rails(settings)),
      address_(address_of(rails_.open)),
      packed_address_(address_.pack()),
      mail_(3 * settings.timeout),
      registrar_(address_.engine, rails_.open, mutex_),
      board_{address_, rails_.open, mail_, settings.timeout, {}},
      target_(address_.engine, mail_, settings.timeout),
      initiator_(board_, registrar_),
      batcher_(initiator_) {}

Engine::~Engine() { close(true); }  // NOLINT(*-exception-escape): only if out of memory

void Engine::close(bool tell_peers) {
    if (thread_) thread_->stop();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    batcher_.close_all();
    initiator_.close();
    target_.close(tell_peers);
    // Messages to peers that have gone already may never complete.
    const Clock::time_point deadline = Clock::now() + 250ms;
    while (
        (mail_.busy() || initiator_.busy() || std::ranges::any_of(rails_.open, &Rail::sending)) &&
        Clock::now() < deadline) {
        if (!progress()) std::this_thread::yield();
    }
    initiator_.abandon_transfers();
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

std::shared_ptr<Peer> Engine::add_peer(ByteView address, std::string name) {
    return guard(std::make_shared<Peer>(board_, Address::unpack(address), std::move(name)));
}

void Engine::drop(Peer& peer) {
    const std::scoped_lock lock(mutex_);
    initiator_.drop(peer, "was dropped; add it again");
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
    if (!wait([&] { return operation->done.load(); }, Clock::now() + (2 * board_.timeout))) {
        throw Error(Fault::timed_out, "{} does not answer; is it stopped?", region.peer().name());
    }
    if (!operation->status.ok()) throw Error(operation->status);
}

Path Engine::explain(RemoteRegion& region, std::size_t bytes, bool is_atomic) {
    borrow(region);
    const std::scoped_lock lock(mutex_);
    if (!region.status().ok()) throw Error(region.status());
    if (!region.peer().status().ok()) throw Error(region.peer().status());
    return initiator_.explain(region, bytes, is_atomic);
}

std::shared_ptr<Operation> Engine::submit(Stream& stream, Work work) {
    Status refusal;
    try {
        check(work, board_);
        if (do_directly(stream, work)) return nullptr;
        if (std::shared_ptr<Operation> batch; try_to_batch(stream, work, batch)) return batch;
    } catch (const Error& error) {
        refusal = error.status();
    }
    auto operation = std::make_shared<Operation>();
    if (!refusal.ok()) {
        operation->status = std::move(refusal);
        operation->done = operation->source_is_free = true;
        const std::scoped_lock lock(mutex_);
        stream.close_batches();
        stream.add(operation);
        initiator_.start_ready(stream);
        return operation;
    }
    operation->piece_bytes = work.layout.mean_piece_bytes();
    operation->work = std::move(work);
    enqueue(stream, operation);
    return operation;
}

// A region that is revoked meanwhile has been unmapped by its owner, so this needs no lock.
bool Engine::do_directly(const Stream& stream, Work& work) {
    std::byte* const data = work.region == nullptr ? nullptr : work.region->mapped();
    std::byte* const word = work.update ? work.update->region->mapped() : nullptr;
    if ((work.region != nullptr && data == nullptr) || (work.update && word == nullptr) ||
        stream.backlog() != 0 || stream.has_failed() || registrar_.devices().any()) {
        return false;
    }
    if (data != nullptr) work.layout.copy_through(data, work.write);
    if (work.update) work.update->apply_through(word);
    return true;
}

bool Engine::try_to_batch(Stream& stream, const Work& work, std::shared_ptr<Operation>& joined) {
    if (work.region == nullptr && work.update && work.update->region->batch_room() != 0) {
        const WordUpdate& update = *work.update;
        submit(stream, *update.region,
               Record::update(update.offset, update.atomic, update.old != nullptr), update.old,
               &joined);
        return true;
    }
    if (work.region == nullptr || work.update || work.layout.pieces() != 1 ||
        registrar_.devices().any())
        return false;
    const Piece piece = work.layout.rest();
    if (!Batch::suits(piece.bytes, work.region->batch_room())) return false;
    submit(stream, *work.region,
           work.write ? Record::put(piece.offset, piece.local, piece.bytes)
                      : Record::get(piece.offset, piece.bytes),
           piece.local, &joined);
    return true;
}

void Engine::start_batch(Stream& stream, RemoteRegion& region, const Record& record, void* result,
                         std::shared_ptr<Operation>* joined) {
    const std::scoped_lock lock(mutex_);
    const bool streaming = stream.backlog() != 0;
    std::shared_ptr<Operation> batch = batcher_.add(stream, region, record, result);
    if (joined != nullptr) *joined = std::move(batch);
    initiator_.advance();
    // A program that only sends must still take in its replies, and serve its peers.
    if (streaming && !closed_) {
        attended_.store(true, std::memory_order_relaxed);
        serve_rails();
    }
    if (batcher_.any_open() && std::exchange(thread_sleeps_long_, false) && thread_)
        thread_->wake();
}

void Engine::fence(Stream& stream) {
    mark(stream);
    stream.fence();
}

std::uint64_t Engine::mark(Stream& stream) {
    if (stream.has_open_batches()) {
        const std::scoped_lock lock(mutex_);
        batcher_.close(stream);
        initiator_.advance();
    }
    return stream.submitted();
}

void Engine::enqueue(Stream& stream, const std::shared_ptr<Operation>& operation) {
    const Work& work = operation->work;
    const std::scoped_lock lock(mutex_);
    if (work.update) operation->next_region = work.update->region->shared_from_this();
    operation->region = work.region != nullptr ? work.region->shared_from_this()
                                               : std::move(operation->next_region);
    if (registrar_.devices().any()) find_device_memory(*operation, registrar_.devices());
    stream.close_batches();
    stream.add(operation);
    initiator_.start_ready(stream);
    initiator_.advance();
}

Status Engine::failure_of(const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    return stream.failure();
}

Status Engine::take_failure(Stream& stream) {
    if (!stream.has_failed()) return {};
    const std::scoped_lock lock(mutex_);
    return stream.take_failure();
}

bool Engine::busy() {
    const std::scoped_lock lock(mutex_);
    return initiator_.busy() || batcher_.any_open();
}

bool Engine::poll(bool attentive) {
    if (attentive) attended_.store(true, std::memory_order_relaxed);
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && !closed_ && progress();
}

bool Engine::wait(const std::function<bool()>& done, Clock::time_point deadline) {
    Clock::time_point last_event = Clock::now();
    while (!done()) {
        const Clock::time_point now = Clock::now();
        const bool attentive = now - last_event < 2ms;
        if (poll(attentive)) last_event = now;
        if (now >= deadline) return done();
        if (attentive) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(std::min<Clock::duration>((now - last_event) / 32, 1ms));
        }
    }
    return true;
}

bool Engine::progress() {
    if (batcher_.close_all()) initiator_.advance();
    return serve_rails();
}

bool Engine::serve_rails() {
    bool moved = false;
    for (const std::unique_ptr<Rail>& rail : rails_.open) {
        try {
            moved = rail->poll(*this) || moved;
        } catch (const Error& error) {
            if (std::exchange(last_warning_, error.what()) == error.what()) continue;
            log("warning: rail {}: {}", rail->info().address.name, error.what());
        }
    }
    moved = initiator_.advance() || moved;
    return mail_.retry(*this) || moved;
}

Clock::duration Engine::background_round(std::vector<pollfd>& wakers) {
    // Short enough for a batch that is opened just after this to leave within a millisecond.
    constexpr Clock::duration short_nap = 800us;
    const bool attended = attended_.exchange(false, std::memory_order_relaxed);
    if (attended && !batcher_.any_open()) return short_nap;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return 100us;
    if (attended) {
        // The program may be filling other batches, and never get round to these.
        if (batcher_.close_all()) initiator_.advance();
        return short_nap;
    }
    const Clock::time_point now = Clock::now();
    if (progress()) {
        last_event_ = now;
        return {};
    }
    // Providers also have timers, and operations have deadlines.
    bool unannounced = initiator_.busy() || mail_.busy();
    for (const std::unique_ptr<Rail>& rail : rails_.open) {
        if (rail->wait_fd() < 0 || !rail->ready_to_wait()) {
            unannounced = true;
        } else {
            wakers.push_back({rail->wait_fd(), POLLIN, 0});
        }
    }
    thread_sleeps_long_ = !unannounced;
    return unannounced ? std::clamp<Clock::duration>((now - last_event_) / 8, 20us, short_nap)
                       : 10ms;
}

void Engine::on_message(Rail& rail, ByteView bytes, os::Fd file) {
    try {
        const Message message = Message::decode(bytes);
        target_.serve(rail, message);
        initiator_.receive(message, file);
    } catch (const Error&) {  // NOLINT(*-empty-catch): anyone can send us nonsense
    }
}

void Engine::on_transfer(std::uint64_t serial, std::string_view error) {
    initiator_.on_transfer(serial, error);
}

void Engine::on_lost(Rail& rail, Destination destination, std::string_view why) {
    const Link link{&rail, destination};
    mail_.forget(link);
    target_.lose(link);
    initiator_.lose(link, why);
}

}  // namespace farside::rma
