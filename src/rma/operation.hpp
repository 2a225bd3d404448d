#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.hpp"
#include "memory/region.hpp"
#include "rma/batch.hpp"
#include "rma/layout.hpp"
#include "transport/shm/access.hpp"

namespace farside::rma {

class RemoteRegion;
class Stream;

struct WordUpdate {
    RemoteRegion* region = nullptr;
    std::size_t offset = 0;
    Atomic atomic;
    void* old = nullptr;  // where its old value goes, if anywhere

    Record record() const { return Record::update(offset, atomic, old != nullptr); }
    void apply_through(std::byte* mapped) const {
        atomic.deliver(shm::apply(atomic, mapped + offset), old);
    }
};

// What a caller asks for: a transfer, an atomic, or a put and then an atomic as its signal.
struct Work {
    RemoteRegion* region = nullptr;  // null if there is no transfer
    bool write = false;
    Layout layout;
    std::optional<WordUpdate> update;
    // Makes a put an accumulate, which always goes in messages.
    std::optional<Factor> factor = std::nullopt;
    // One that holds the local buffers, and so spares them a registration.
    const LocalRegion* local_region = nullptr;
    // For local buffers that may be a GPU's. The engine finds it for those in its own regions.
    Staging* staging = nullptr;

    Record record_of(const Piece& piece) const {
        return factor ? Record::accumulate(piece.offset, piece.local, piece.bytes, *factor)
                      : Record::transfer(write, piece);
    }

    RemoteRegion& first_region() const {
        // NOLINTNEXTLINE(*-optional-access): it has one or the other
        return region != nullptr ? *region : *update->region;
    }

    static Work transfer(RemoteRegion& region, bool write, Layout layout) {
        return {&region, write, std::move(layout), std::nullopt};
    }
    static Work put(RemoteRegion& region, Layout layout) {
        return transfer(region, true, std::move(layout));
    }
    static Work get(RemoteRegion& region, Layout layout) {
        return transfer(region, false, std::move(layout));
    }
    static Work atomic(const WordUpdate& update) { return {nullptr, false, {}, update}; }
};

// Work under way. Only the atomic flags may be read without the engine's lock, and `status` once it
// is done.
struct Operation {
    Work work;
    std::unique_ptr<Batch> batch;  // in its place, until it is sent
    bool is_batch = false;
    Status status;
    std::atomic<bool> source_is_free = false;
    std::atomic<bool> done = false;
    std::atomic<bool> hurried = false;  // somebody waits for it

    // These are let go when it is done.
    std::shared_ptr<Stream> stream;
    std::shared_ptr<RemoteRegion> region;       // that of the current step
    std::shared_ptr<RemoteRegion> next_region;  // that of a signal
    std::shared_ptr<Registration> local;
    std::shared_ptr<Registration> device;  // of the first local piece that is a device's, if any

    std::size_t piece_bytes = 0;  // on average
    bool only_borrows = false;    // it connects and gets the key vouched for, and moves nothing
    bool fenced = false;
    bool overtakes = false;  // it is short, and need not wait for the peer's queue of others
    bool prompt = true;      // it asks to be answered at once
    std::optional<std::uint64_t> last_request;
    bool in_software = false;  // its buffer could not be registered
    bool striped = false;
    std::optional<Clock::time_point> failing_since;  // none of its transfers has arrived since
    bool issued = false;
    std::size_t in_flight = 0;

    bool transferring() const { return work.region != nullptr; }
    void fail(const Status& cause) {
        if (status.ok() && !cause.ok()) status = cause;
    }
};

}  // namespace farside::rma
