#include "rma/target/applier.hpp"

#include "base/error.hpp"
#include "rma/wire/record_reader.hpp"

namespace farside::rma {
namespace {

// The records of one message that are for GPU memory.
class StagedRecords {
  public:
    // It is a put, a get or an atomic.
    [[gnu::noinline]] void apply(const LocalRegion& region, const Record& record,
                                 std::byte* fetched) {
        if (access_ && &access_->staging() != region.staging) finish();
        Staging::Access& access = access_ ? *access_ : access_.emplace(*region.staging);
        std::byte* const on_gpu = region.range.data() + record.offset;
        if (region.registration) access.follow_nics();
        if (record.kind == Record::Kind::put) {
            access.write(on_gpu, record.data, record.bytes);
        } else if (record.kind == Record::Kind::get) {
            access.read(fetched, on_gpu, record.bytes);
        } else {
            access.apply(record.atomic, on_gpu, record.fetches ? fetched : nullptr);
        }
    }

    [[gnu::noinline]] void finish() {
        if (access_) access_->finish();
        access_.reset();
    }

  private:
    std::optional<Staging::Access> access_;
};

shm::Accumulator accumulator_of(const LocalRegion& region) {
    return {region.range.data(), *region.zone_locks};
}

// Leaves the loop over the records, which so needs no test of its own.
struct Stalled : std::exception {
    explicit Stalled(const std::byte* where) : at(where) {}
    const std::byte* at;
};

}  // namespace

[[gnu::noinline]] const LocalRegion& Applier::find(std::uint64_t id) {
    latest_ = regions_.find(latest_id_ = id);
    if (latest_ == nullptr) throw Error(Fault::revoked, "no such region");
    if (latest_->key.backing == Backing::device) throw Error(Fault::unsupported, "device memory");
    return *latest_;
}

[[gnu::flatten]] Applier::Plan Applier::check(ByteView records, std::size_t room) {
    static const LocalRegion no_region;
    const LocalRegion* region = &no_region;
    Plan plan;
    RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
        if (record.kind == Record::Kind::region) {
            region = &find(record.offset);
            plan.staged = plan.staged || region->staging != nullptr;
            return;
        }
        record.check(region->key);
        if (record.kind == Record::Kind::active_message && handler_ == nullptr)
            throw Error(Fault::unsupported, "an active message");
        if (record.kind == Record::Kind::accumulate && region->zone_locks == nullptr)
            throw Error(Fault::unsupported, "an accumulate");
        if (record.fetches) plan.fetched += record.bytes;
    });
    if (plan.fetched > room) throw Error("too long a reply");
    return plan;
}

[[gnu::flatten]] std::optional<std::size_t> Applier::try_apply(ByteView records,
                                                               std::byte* fetched) {
    std::byte nowhere{};  // check() has refused any record that comes before its region
    std::byte* start = &nowhere;
    try {
        RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
            if (record.kind == Record::Kind::region) {
                start = find(record.offset).range.data();
            } else if (record.kind == Record::Kind::accumulate) {
                const std::size_t added = accumulator_of(*latest_).try_add(
                    record.offset, record.data, record.bytes, *record.factor);
                if (added != record.bytes) throw Stalled(record.data + added);
            } else if (record.kind == Record::Kind::active_message) {
                handler_->deliver(record.offset, {record.data, record.bytes});
            } else {
                apply_to(start, record, fetched);
            }
            if (record.fetches) fetched += record.bytes;
        });
    } catch (const Stalled& stalled) {
        return static_cast<std::size_t>(stalled.at - records.data());
    }
    cpu::finish_loads();
    return std::nullopt;
}

void Applier::finish(ByteView records, std::byte* fetched, std::size_t from) {
    const std::byte* const resume = records.data() + from;
    bool skipping = from != 0;
    StagedRecords staged;
    const std::function<void(const Record&)> apply = [&](const Record& record) {
        if (record.kind == Record::Kind::region) {
            find(record.offset);
            if (latest_->staging == nullptr) staged.finish();
        } else if (record.kind == Record::Kind::accumulate) {
            if (skipping && resume >= record.data + record.bytes) return;
            const auto done = skipping ? static_cast<std::size_t>(resume - record.data) : 0;
            skipping = false;
            accumulator_of(*latest_).add(record.offset + done, record.data + done,
                                         record.bytes - done, *record.factor);
        } else if (skipping) {
            // try_apply() has done it.
        } else if (record.kind == Record::Kind::active_message) {
            staged.finish();
            handler_->deliver(record.offset, {record.data, record.bytes});
        } else if (latest_->staging != nullptr) {
            staged.apply(*latest_, record, fetched);
        } else {
            apply_to(latest_->range.data(), record, fetched);
        }
        if (record.fetches) fetched += record.bytes;
    };
    RecordReader::for_each(records, std::cref(apply));
    staged.finish();
    cpu::finish_loads();
}

RegionTable Applier::regions_of(ByteView records) const {
    RegionTable named;
    RecordReader::for_each(records, [&](const Record& record) {
        if (record.kind == Record::Kind::region) named.add(regions_.hold(record.offset));
    });
    return named;
}

void apply_staged(const LocalRegion& region, const Record& record, std::byte* fetched) {
    StagedRecords staged;
    staged.apply(region, record, fetched);
    staged.finish();
}

}  // namespace farside::rma
