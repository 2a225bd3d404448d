#pragma once

#include <optional>

#include "memory/region.hpp"
#include "rma/am/notice.hpp"
#include "rma/layout.hpp"
#include "rma/wire/batch.hpp"

namespace farside::rma {

class RemoteRegion;

// Shorter pieces cost less to pack than the kernel takes to find them in a list.
inline constexpr std::size_t shortest_listed = KiB;

// For a transfer over the network of `total` bytes, with a region that no rail knows. The target
// applies batches in order. Anything else may overtake them, or be overtaken.
constexpr bool always_goes_in_batches(std::size_t longest_piece, std::size_t total) {
    return longest_piece < shortest_listed || total < usual_message;
}

struct WordUpdate {
    RemoteRegion* region = nullptr;
    std::size_t offset = 0;
    Atomic atomic;
    void* old = nullptr;  // where its old value goes, if anywhere

    Record record() const { return Record::update(offset, atomic, old != nullptr); }
    void apply_through(std::byte* mapped) const {
        atomic.deliver(cpu::apply(atomic, mapped + offset), old);
    }
};

// What a caller asks for: a transfer, an atomic or a notice, or a transfer and then one of those.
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
    std::optional<Notice> notice = std::nullopt;

    Record record_of(const Piece& piece) const {
        return factor ? Record::accumulate(piece.offset, piece.local, piece.bytes, *factor)
                      : Record::transfer(write, piece);
    }

    Peer& peer() const;
    // Unless it is only a notice.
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

}  // namespace farside::rma
