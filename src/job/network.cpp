#include "job/network.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/heap_keys.hpp"
#include "job/roster.hpp"
#include "job/sync_area.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

struct Introduction {
    Blob address;
    std::vector<Blob> keys;
    Blob heap_key_list;
    static void fields(auto& self, auto& codec) {
        codec(self.address, self.keys, self.heap_key_list);
    }
};

std::shared_ptr<rma::Engine> open_engine(Settings settings) {
    settings.transport = Transport::ofi;  // what shares a host is mapped
    return rma::Engine::open(settings);
}

std::shared_ptr<const LocalRegion> expose_unregistered(rma::Engine& engine, os::Bytes range) {
    return engine.expose([&](Registrar& registrar) {
        return registrar.leave_unregistered(range, Rights::read_write);
    });
}

}  // namespace

Network::Network(const Settings& settings, int pe, const SymmetricMemory& memory, Waiter& waiter)
    : pe_(pe),
      memory_(memory),
      waiter_(waiter),
      timeout_(settings.timeout),
      engine_(open_engine(settings)),
      heap_keys_(std::make_unique<HeapKeys>(*this, memory.heap())) {
    regions_.push_back(
        expose_unregistered(*engine_, {memory.heap().data(), memory.plan().total_bytes()}));
    for (const auto& segment : memory.segments().subspan(SymmetricMemory::first_globals_segment)) {
        if (!segment.writable) break;
        const os::Bytes range(segment.start, segment.size.load());
        std::shared_ptr<const LocalRegion> region = try_register(range);
        regions_.push_back(region ? region : expose_unregistered(*engine_, range));
    }
    regions_.push_back(expose_unregistered(*engine_, heap_keys_->list()));
}

// First, so that no region waits for peers that may have gone.
Network::~Network() { close(); }

bool Network::busy() const { return engine_->busy(); }

void Network::close() const { engine_->close(false); }

Blob Network::introduction() const {
    Introduction mine{engine_->address(), {}, regions_.back()->packed_key};
    for (const auto& region : std::span(regions_).first(regions_.size() - 1)) {
        mine.keys.push_back(region->packed_key);
    }
    Blob bytes;
    Encoder{bytes}(mine);
    return bytes;
}

void Network::introduce(std::vector<Blob> everyone) {
    by_pe_ = std::vector<std::atomic<const Contact*>>(everyone.size());
    introductions_ = std::move(everyone);
}

Network::Contact& Network::contact(int pe) {
    if (const auto known = contacts_.find(pe); known != contacts_.end()) return known->second;
    Introduction theirs;
    Decoder{introductions_.at(static_cast<std::size_t>(pe)), "address of another PE"}(theirs);
    // Another executable may have another number of segments, which we never use.
    theirs.keys.resize(regions_.size() - 1, theirs.heap_key_list);
    theirs.keys.push_back(theirs.heap_key_list);
    Contact made;
    made.peer = engine_->add_peer(theirs.address, fmt::format("PE {}", pe));
    for (const Blob& key : theirs.keys) made.regions.push_back(engine_->unpack(*made.peer, key));
    return contacts_[pe] = std::move(made);
}

const Network::Contact& Network::make_contact(int pe) {
    const std::scoped_lock lock(mutex_);
    return *(by_pe_[static_cast<std::size_t>(pe)] = &contact(pe));
}

std::shared_ptr<rma::RemoteRegion> Network::unpack(int pe, ByteView key) {
    const std::scoped_lock lock(mutex_);
    return engine_->unpack(*contact(pe).peer, key);
}

std::shared_ptr<const LocalRegion> Network::try_register(os::Bytes range) {
    try {
        return engine_->expose([&](Registrar& registrar) {
            return registrar.register_own(range, Rights::read_write);
        });
    } catch (const Error& error) {
        if (!std::exchange(warned_, true)) {
            log("warning: PE {}: {}; large transfers to that memory will be slower", pe_,
                error.what());
        }
        return nullptr;
    }
}

const char* Network::departure_of(int pe) {
    const std::scoped_lock lock(mutex_);
    Contact& them = contact(pe);
    if (them.inquiry && !them.inquiry->done) return nullptr;
    if (them.inquiry && !them.inquiry->status.ok()) return "can no longer be reached";
    if (them.departure != 0) return describe(static_cast<Departure>(them.departure));
    if (Clock::now() >= them.next_inquiry) {
        them.next_inquiry = Clock::now() + 250ms;
        const rma::WordUpdate question{them.regions[SymmetricMemory::heap_segment].get(),
                                       SyncArea::departure_address(memory_).offset,
                                       {AtomicOp::load, sizeof them.departure},
                                       &them.departure};
        them.inquiry =
            engine_->submit(*std::make_shared<rma::Stream>(), rma::Work::atomic(question));
    }
    return nullptr;
}

}  // namespace farside::job
