#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.hpp"
#include "base/codec.hpp"
#include "base/settings.hpp"
#include "job/symmetric/symmetric_memory.hpp"
#include "os/memory/sparse_array.hpp"
#include "rma/am/inbox.hpp"
#include "rma/ticket.hpp"

namespace farside {
struct LocalRegion;
}
namespace farside::rma {
class Engine;
class Peer;
class RemoteRegion;
class Stream;
}  // namespace farside::rma

namespace farside::job {

class Bootstrap;
class HeapKeys;
class KeyDirectory;
class Waiter;

// How this PE reaches those that are not mapped here. Each becomes a peer at its first use.
class Network {
  public:
    // Collective. Other PEs can be reached after the next meeting.
    // `transport` is the one that the PEs have agreed on.
    Network(const Settings& settings, Transport transport, Bootstrap& bootstrap,
            const SymmetricMemory& memory, Waiter& waiter);
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    // Whether operations of ours are under way.
    bool busy() const;
    // Lets the last messages leave.
    void close() const;

    // The fingerprint of its executable.
    std::uint64_t program_of(int pe);

    rma::Engine& engine() const { return *engine_; }
    rma::Inbox& inbox() { return inbox_; }
    Waiter& waiter() const { return waiter_; }
    KeyDirectory& keys() const { return *keys_; }
    HeapKeys& heap_keys() const { return *heap_keys_; }
    Clock::duration timeout() const { return timeout_; }

    // The heap's region is not registered, and so serves only in software. See HeapKeys.
    rma::RemoteRegion& segment(int pe, std::size_t index) {
        rma::RemoteRegion* const known = shortcut(pe, index).load(std::memory_order_acquire);
        return known != nullptr ? *known : find_segment(pe, index);
    }
    rma::RemoteRegion& key_table(int pe) { return segment(pe, regions_.size() - 1); }
    std::shared_ptr<rma::RemoteRegion> unpack(int pe, ByteView key);

    // Null if that cannot be done, with a warning the first time.
    std::shared_ptr<const LocalRegion> try_register(os::Bytes range);

    // A failure once that PE is lost. After the first call it must keep answering.
    Status watch(int pe);
    // Those of lost rails, which this host has not reported yet.
    std::vector<std::pair<std::size_t, std::string>> take_warnings();

    // Completes "PE 3 ..." if we know that it has left. Otherwise it asks again, now and then.
    // Throws if it is lost.
    const char* departure_of(int pe);

  private:
    struct Contact {
        std::shared_ptr<rma::Peer> peer;
        std::vector<std::shared_ptr<rma::RemoteRegion>> regions;
        std::uint64_t program = 0;
        std::shared_ptr<rma::Stream> inquiries;
        rma::Ticket inquiry;
        Clock::time_point next_inquiry;
        std::uint32_t departure = 0;
    };
    std::atomic<rma::RemoteRegion*>& shortcut(int pe, std::size_t index) const {
        return shortcuts_[(static_cast<std::size_t>(pe) * regions_per_pe_) + index];
    }
    [[gnu::cold]] rma::RemoteRegion& find_segment(int pe, std::size_t index);
    Contact& contact(int pe);  // under the lock
    Blob introduction() const;
    std::shared_ptr<rma::Engine> open_engine(Settings settings, Transport transport);

    const Bootstrap& bootstrap_;
    const SymmetricMemory& memory_;
    Waiter& waiter_;
    Clock::duration timeout_;
    rma::Inbox inbox_;
    std::mutex warnings_mutex_;
    std::vector<std::pair<std::size_t, std::string>> warnings_;
    std::shared_ptr<rma::Engine> engine_;
    bool warned_ = false;
    std::unique_ptr<KeyDirectory> keys_;
    std::unique_ptr<HeapKeys> heap_keys_;
    std::vector<std::shared_ptr<const LocalRegion>> regions_;  // the writable segments, the keys
    std::mutex mutex_;
    std::map<int, Contact> contacts_;
    std::size_t regions_per_pe_;  // at most
    os::SparseArray<std::atomic<rma::RemoteRegion*>> shortcuts_;
};

}  // namespace farside::job
