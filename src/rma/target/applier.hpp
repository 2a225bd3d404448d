#pragma once

#include "rma/am/am_handler.hpp"
#include "rma/target/region_table.hpp"
#include "rma/wire/batch.hpp"

namespace farside::rma {

// Checks all of one batch's records, and then applies them to our regions in order.
class Applier {
  public:
    // `handler` may be null.
    Applier(const RegionTable& regions, AmHandler* handler)
        : regions_(regions), handler_(handler) {}

    struct Plan {
        std::size_t fetched = 0;
        bool staged = false;  // some are for a GPU, so only finish() can apply them
    };
    // Throws if one is malformed or not allowed, or if they fetch more than `room`.
    Plan check(ByteView records, std::size_t room);

    // These two take records that have been checked, and throw if the handler or a GPU refuses.
    // Stops where an accumulate would have to wait, and then returns how far into `records` it got.
    std::optional<std::size_t> try_apply(ByteView records, std::byte* fetched);
    // Goes on from there, or from 0. This may block.
    void finish(ByteView records, std::byte* fetched, std::size_t from);

    // Those that the records name.
    RegionTable regions_of(ByteView records) const;

    // Throws unless our CPU can reach it.
    const LocalRegion& find(std::uint64_t id);
    // The region that was last asked for, and so the one that a refusal is about.
    std::uint64_t latest_id() const { return latest_id_; }

  private:
    const RegionTable& regions_;
    AmHandler* handler_;
    std::uint64_t latest_id_ = 0;
    const LocalRegion* latest_ = nullptr;
};

// For a put, a get or an atomic in host memory.
[[gnu::always_inline]] inline void apply_to(std::byte* region, const Record& record,
                                            std::byte* fetched) {
    if (record.kind == Record::Kind::put) {
        cpu::fence();  // this may be the flag that announces an earlier put
        cpu::copy(region + record.offset, record.data, record.bytes);
    } else if (record.kind == Record::Kind::get) {
        cpu::copy(fetched, region + record.offset, record.bytes);
    } else {
        record.atomic.deliver(cpu::apply(record.atomic, region + record.offset),
                              record.fetches ? fetched : nullptr);
    }
}

// For a put or get of a region that is staged. This may block.
void apply_staged(const LocalRegion& region, const Record& record, std::byte* fetched);

}  // namespace farside::rma
