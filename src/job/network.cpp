#include "job/network.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/bootstrap/bootstrap.hpp"
#include "job/symmetric/heap_keys.hpp"
#include "job/symmetric/key_directory.hpp"
#include "job/symmetric/sync_area.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

struct Introduction {
    Blob address;
    std::vector<Blob> keys;
    Blob key_table;
    std::uint64_t program = 0;
    static void fields(auto& self, auto& codec) {
        codec(self.address, self.keys, self.key_table, self.program);
    }
};

std::shared_ptr<const LocalRegion> expose_unregistered(rma::Engine& engine, os::Bytes range,
                                                       shm::ZoneLocks* zone_locks = nullptr) {
    return engine.expose([&](Registrar& registrar) {
        std::unique_ptr<LocalRegion> region =
            registrar.leave_unregistered(range, Rights::read_write);
        region->zone_locks = zone_locks;
        return region;
    });
}

}  // namespace

Network::Network(const Settings& settings, Transport transport, Bootstrap& bootstrap,
                 const SymmetricMemory& memory, Waiter& waiter)
    : bootstrap_(bootstrap),
      memory_(memory),
      waiter_(waiter),
      timeout_(settings.timeout),
      engine_(open_engine(settings, transport)),
      keys_(std::make_unique<KeyDirectory>(*this)),
      heap_keys_(std::make_unique<HeapKeys>(*this, memory.heap())),
      regions_per_pe_(memory.segments().size() + 1),
      shortcuts_(static_cast<std::size_t>(bootstrap.pes()) * regions_per_pe_) {
    regions_.push_back(expose_unregistered(*engine_,
                                           {memory.heap().data(), memory.plan().total_bytes()},
                                           &SyncArea::zone_locks(memory, bootstrap.pe())));
    for (const auto& segment : memory.segments().subspan(SymmetricMemory::first_globals_segment)) {
        if (!segment.writable) break;
        const os::Bytes range(segment.start, segment.size.load());
        std::shared_ptr<const LocalRegion> region = try_register(range);
        regions_.push_back(region ? region : expose_unregistered(*engine_, range));
    }
    regions_.push_back(expose_unregistered(*engine_, keys_->table()));
    engine_->set_am_handler(inbox_);
    bootstrap.post_note(introduction());
}

// First, so that no region waits for peers that may have gone.
Network::~Network() { close(); }

std::shared_ptr<rma::Engine> Network::open_engine(Settings settings, Transport transport) {
    settings.transport = transport;
    settings.network_only = transport != Transport::shm;  // what shares a host is mapped
    settings.accepts_lingering_transfers = true;
    const std::string name = fmt::format("PE {}", bootstrap_.pe());
    return rma::Engine::open(settings, name,
                             [this, name](std::size_t rail, const std::string& text) {
                                 if (!bootstrap_.control_block().claim_warning(rail)) return;
                                 const std::scoped_lock lock(warnings_mutex_);
                                 warnings_.emplace_back(rail, name + ": " + text);
                             });
}

std::vector<std::pair<std::size_t, std::string>> Network::take_warnings() {
    const std::scoped_lock lock(warnings_mutex_);
    return std::exchange(warnings_, {});
}

Status Network::watch(int pe) {
    return engine_->watch(segment(pe, SymmetricMemory::heap_segment).peer());
}

bool Network::busy() const { return engine_->busy(); }

void Network::close() const { engine_->close(false); }

Blob Network::introduction() const {
    Introduction mine{engine_->address(),
                      {},
                      regions_.back()->packed_key,
                      bootstrap_.control_block().record(bootstrap_.pe()).config.program};
    for (const auto& region : std::span(regions_).first(regions_.size() - 1)) {
        mine.keys.push_back(region->packed_key);
    }
    Blob bytes;
    Encoder{bytes}(mine);
    return bytes;
}

Network::Contact& Network::contact(int pe) {
    if (const auto known = contacts_.find(pe); known != contacts_.end()) return known->second;
    Introduction theirs;
    const Blob note = bootstrap_.note_of(pe);
    Decoder{note, "address of another PE"}(theirs);
    // Another executable may have another number of segments, which we never use.
    theirs.keys.resize(regions_.size() - 1, theirs.key_table);
    theirs.keys.push_back(theirs.key_table);
    Contact made;
    made.program = theirs.program;
    made.peer = engine_->add_peer(theirs.address, fmt::format("PE {}", pe));
    for (const Blob& key : theirs.keys) made.regions.push_back(engine_->unpack(*made.peer, key));
    return contacts_[pe] = std::move(made);
}

rma::RemoteRegion& Network::find_segment(int pe, std::size_t index) {
    const std::scoped_lock lock(mutex_);
    return *(shortcut(pe, index) = contact(pe).regions[index].get());
}

std::uint64_t Network::program_of(int pe) {
    const std::scoped_lock lock(mutex_);
    return contact(pe).program;
}

std::shared_ptr<rma::RemoteRegion> Network::unpack(int pe, ByteView key) {
    const std::scoped_lock lock(mutex_);
    return engine_->unpack(*contact(pe).peer, key);
}

std::shared_ptr<const LocalRegion> Network::try_register(os::Bytes range) {
    try {
        return engine_->expose([&](Registrar& registrar) { return registrar.register_own(range); });
    } catch (const Error& error) {
        if (!std::exchange(warned_, true)) {
            log("warning: PE {}: {}; large transfers to that memory will be slower",
                bootstrap_.pe(), error.what());
        }
        return nullptr;
    }
}

const char* Network::departure_of(int pe) {
    const std::scoped_lock lock(mutex_);
    Contact& them = contact(pe);
    if (!them.inquiries) them.inquiries = engine_->new_stream();
    if (!them.inquiry.done()) return nullptr;
    if (them.inquiries->has_failed()) throw Error(them.inquiries->failure());
    if (them.departure != 0) return describe(static_cast<Departure>(them.departure));
    if (Clock::now() >= them.next_inquiry) {
        them.next_inquiry = Clock::now() + 250ms;
        const rma::WordUpdate question{them.regions[SymmetricMemory::heap_segment].get(),
                                       SyncArea::departure_address(memory_).offset,
                                       {AtomicOp::load, sizeof them.departure},
                                       &them.departure};
        them.inquiry = them.inquiries->submit(rma::Work::atomic(question));
    }
    return nullptr;
}

}  // namespace farside::job
