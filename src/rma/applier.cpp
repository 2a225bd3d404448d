#include "rma/applier.hpp"

#include "rma/record_reader.hpp"

namespace farside::rma {

[[gnu::noinline]] void Applier::check(ByteView records, const FindRegion& find,
                                      std::size_t room) const {
    static const Key no_region;
    const Key* key = &no_region;
    std::size_t fetched = 0;
    RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
        if (record.kind == Record::Kind::region) {
            key = &find(record.offset).key;
            if (key->backing == Backing::device) throw Error(Fault::unsupported, "device memory");
            return;
        }
        record.check(*key);
        if (record.kind == Record::Kind::letter && inbox_ == nullptr)
            throw Error(Fault::unsupported, "a letter");
        if (record.fetches) fetched += record.bytes;
    });
    if (fetched > std::min(room, fetched_.size())) throw Error("too long a reply");
}

[[gnu::flatten]] ByteView Applier::apply(ByteView records, const FindRegion& find,
                                         std::size_t room) {
    check(records, find, room);
    std::byte* start = nullptr;
    std::byte* fetched = fetched_.data();
    RecordReader::for_each(records, [&](const Record& record) __attribute__((always_inline)) {
        switch (record.kind) {
            case Record::Kind::region:
                start = find(record.offset).range.data();
                break;
            case Record::Kind::letter:
                inbox_->deliver(record.offset, {record.data, record.bytes});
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
    shm::finish_loads();
    return {fetched_.data(), fetched};
}

}  // namespace farside::rma
