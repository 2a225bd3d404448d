#include "rma/applier.hpp"

#include "rma/record_reader.hpp"

namespace farside::rma {
namespace {

const LocalRegion& find_in_cpus_reach(const Applier::FindRegion& find, std::uint64_t id) {
    const LocalRegion& region = find(id);
    if (region.key.backing == Backing::device) throw Error(Fault::unsupported, "device memory");
    return region;
}

// The records of one message that are for GPU memory.
class StagedRecords {
  public:
    // It is a put, a get or an atomic.
    [[gnu::noinline]] void apply(const LocalRegion& region, Record record, std::byte* fetched) {
        if (!access_ || &access_->staging() != region.staging) finish();
        Staging::Access& access = access_ ? *access_ : access_.emplace(*region.staging);
        std::byte* const on_gpu = region.range.data() + record.offset;
        if (region.registration) access.follow_nics();
        if (record.kind == Record::Kind::put) {
            access.write(on_gpu, record.data, record.bytes);
        } else if (record.kind == Record::Kind::get) {
            access.read(fetched, on_gpu, record.bytes);
        } else {
            record.atomic.deliver(access.apply(record.atomic, on_gpu),
                                  record.fetches ? fetched : nullptr);
        }
    }
    void finish() {
        if (access_) end_access();
    }

  private:
    [[gnu::noinline]] void end_access() {
        if (access_) access_->finish();
        access_.reset();
    }

    std::optional<Staging::Access> access_;
};

}  // namespace

[[gnu::noinline, gnu::flatten]] void Applier::check(ByteView records, const FindRegion& find,
                                                    std::size_t room) const {
    static const LocalRegion no_region;
    const LocalRegion* region = &no_region;
    std::size_t fetched = 0;
    RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
        if (record.kind == Record::Kind::region) {
            region = &find_in_cpus_reach(find, record.offset);
            return;
        }
        record.check(region->key);
        if (record.kind == Record::Kind::letter && addressee_ == nullptr)
            throw Error(Fault::unsupported, "a letter");
        if (record.kind == Record::Kind::accumulate && region->zone_locks == nullptr)
            throw Error(Fault::unsupported, "an accumulate");
        if (record.fetches) fetched += record.bytes;
    });
    if (fetched > std::min(room, fetched_.size())) throw Error("too long a reply");
}

[[gnu::flatten]] ByteView Applier::apply(ByteView records, const FindRegion& find,
                                         std::size_t room) {
    check(records, find, room);
    const LocalRegion* region = nullptr;
    std::byte* start = nullptr;
    std::byte* fetched = fetched_.data();
    bool is_staged = false;
    StagedRecords staged;
    RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
        if (is_staged && record.kind != Record::Kind::region &&
            record.kind != Record::Kind::letter) {
            staged.apply(*region, record, fetched);
            if (record.fetches) fetched += record.bytes;
            return;
        }
        switch (record.kind) {
            case Record::Kind::region:
                staged.finish();
                region = &find(record.offset);
                start = region->range.data();
                is_staged = region->staging != nullptr;
                break;
            case Record::Kind::accumulate:
                shm::Accumulator(start, *region->zone_locks)
                    .add(record.offset, record.data, record.bytes, *record.factor);
                break;
            case Record::Kind::letter:
                addressee_->deliver(record.offset, {record.data, record.bytes});
                break;
            case Record::Kind::put:
                shm::fence();  // this may be the flag that announces an earlier put
                shm::copy(start + record.offset, record.data, record.bytes);
                break;
            case Record::Kind::get:
                shm::copy(fetched, start + record.offset, record.bytes);
                break;
            case Record::Kind::atomic:
                record.atomic.deliver(shm::apply(record.atomic, start + record.offset),
                                      record.fetches ? fetched : nullptr);
        }
        if (record.fetches) fetched += record.bytes;
    });
    staged.finish();
    shm::finish_loads();
    return {fetched_.data(), fetched};
}

ByteView Applier::apply_stripe(ByteView records, const FindRegion& find, std::size_t room) {
    std::array<Record, 2> both;
    std::size_t count = 0;
    RecordReader::for_each(records, [&](const Record& record) { both.at(count++ % 2) = record; });
    const auto& [name, transfer] = both;
    if (count != 2 || name.kind != Record::Kind::region ||
        (transfer.kind != Record::Kind::put && transfer.kind != Record::Kind::get) ||
        (transfer.fetches && transfer.bytes > room)) {
        throw Error(Fault::malformed, "a bad stripe");
    }
    const LocalRegion& region = find_in_cpus_reach(find, name.offset);
    transfer.check(region.key);
    const os::Bytes range = region.range.subspan(transfer.offset, transfer.bytes);
    if (region.staging != nullptr) {
        staged_stripe_.resize(transfer.fetches ? range.size() : 0);
        StagedRecords staged;
        staged.apply(region, transfer, staged_stripe_.data());
        staged.finish();
        return staged_stripe_;
    }
    if (transfer.fetches) return range;
    shm::copy(range.data(), transfer.data, range.size());
    return {};
}

}  // namespace farside::rma
