#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "base/codec.hpp"
#include "memory/key.hpp"
#include "os/mapping.hpp"
#include "transport/shm/access.hpp"

// Small operations on one region, packed into one message that the target applies in order.
//
// A record is a tag, an offset of 4 or 8 bytes, a 2-byte length unless the tag gives it, and then a
// put's data or an atomic's operands. The reply has what the records fetch, one after the other.
// All of this is inline, because it runs for every small operation.
namespace farside::rma {

struct Record {
    enum class Kind : std::uint8_t { put, get, atomic };

    Kind kind = Kind::put;
    bool fetches = false;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const std::byte* data = nullptr;  // of a put
    Atomic atomic;

    static Record put(std::size_t offset, const void* from, std::size_t bytes) {
        return {Kind::put, false, offset, bytes, static_cast<const std::byte*>(from), {}};
    }
    static Record get(std::size_t offset, std::size_t bytes) {
        return {Kind::get, true, offset, bytes, nullptr, {}};
    }
    static Record update(std::size_t offset, const Atomic& atomic, bool fetches) {
        return {Kind::atomic, fetches, offset, atomic.width, nullptr, atomic};
    }

    // Throws unless the key allows it.
    void check(const Key& key) const {
        if (kind == Kind::atomic) {
            key.check(offset, atomic);
        } else {
            key.check(offset, bytes, kind == Kind::put ? Rights::write : Rights::read);
        }
    }

    // The tag's low bits are an AtomicOp, or one of the first two here.
    static constexpr unsigned put_code = 8;
    static constexpr unsigned get_code = 9;
    static constexpr unsigned code_mask = 0x0f;
    static constexpr unsigned fetching = 0x10;
    static constexpr unsigned far_offset = 0x20;
    static constexpr unsigned four_bytes = 0x40;
    static constexpr unsigned eight_bytes = 0x80;
    // Apart from a put's data.
    static constexpr std::size_t longest = 1 + (3 * sizeof(std::uint64_t));
};

class Batch {
  public:
    // `room` bounds both the records and what they fetch.
    explicit Batch(std::size_t room)
        : bytes_(std::make_unique_for_overwrite<Buffer>(room)), room_(room) {}

    // Whether a batch with that room should take a put or get of that size.
    static bool suits(std::size_t bytes, std::size_t room) { return bytes <= room / 4; }

    // False if it is too full. What the record fetches will go to `result`.
    bool try_add(const Record& record, void* result);

    ByteView records() const { return {bytes_.get(), used_}; }
    std::vector<os::Bytes> take_destinations() { return std::move(destinations_); }

  private:
    using Buffer = std::byte[];  // NOLINT(*-c-arrays): a vector would be zeroed

    std::unique_ptr<Buffer> bytes_;
    std::size_t room_;
    std::size_t used_ = 0;
    std::size_t fetched_ = 0;
    std::vector<os::Bytes> destinations_;
};

inline bool Batch::try_add(const Record& record, void* result) {
    const std::size_t carried = record.kind == Record::Kind::put ? record.bytes : 0;
    const std::size_t fetched = record.fetches ? record.bytes : 0;
    if (used_ + Record::longest + carried > room_ || fetched_ + fetched > room_) return false;

    std::byte* const start = &bytes_[used_];
    std::byte* end = start + 1;
    // There is room for the whole word, and the next field overwrites what is too much.
    const auto add = [&](std::uint64_t number, std::size_t width) {
        std::memcpy(end, &number, sizeof number);
        end += width;
    };
    const bool far = record.offset > UINT32_MAX;
    unsigned tag = (record.fetches ? Record::fetching : 0) | (far ? Record::far_offset : 0);
    add(record.offset, far ? 8 : 4);
    if (record.bytes == 4 || record.bytes == 8) {
        tag |= record.bytes == 4 ? Record::four_bytes : Record::eight_bytes;
    } else {
        add(record.bytes, 2);
    }
    switch (record.kind) {
        case Record::Kind::put:
            tag |= Record::put_code;
            shm::copy(end, record.data, carried);
            end += carried;
            break;
        case Record::Kind::get:
            tag |= Record::get_code;
            break;
        case Record::Kind::atomic:
            tag |= static_cast<unsigned>(record.atomic.op);
            add(record.atomic.operand, record.bytes);
            if (record.atomic.op == AtomicOp::compare_swap)
                add(record.atomic.expected, record.bytes);
    }
    *start = static_cast<std::byte>(tag);
    used_ += static_cast<std::size_t>(end - start);
    fetched_ += fetched;
    if (record.fetches) destinations_.emplace_back(static_cast<std::byte*>(result), fetched);
    return true;
}

// Reads records from untrusted bytes.
class RecordReader {
  public:
    explicit RecordReader(ByteView records) : rest_(records) {}

    // False at the end, and at a record that is malformed.
    [[gnu::always_inline]] bool next(Record& record) {
        if (rest_.empty()) return false;
        const unsigned tag = take<std::uint8_t>();
        const unsigned code = tag & Record::code_mask;
        const unsigned sized = tag & (Record::four_bytes | Record::eight_bytes);
        record.fetches = (tag & Record::fetching) != 0;
        record.offset =
            (tag & Record::far_offset) != 0 ? take<std::uint64_t>() : take<std::uint32_t>();
        record.bytes = sized == 0 ? take<std::uint16_t>() : sized / Record::four_bytes * 4;
        if (code == Record::put_code) {
            record.kind = Record::Kind::put;
            record.data = skip(record.bytes);
            sound_ = sound_ && !record.fetches;
        } else if (code == Record::get_code) {
            record.kind = Record::Kind::get;
            sound_ = sound_ && record.fetches;
        } else {
            record.kind = Record::Kind::atomic;
            sound_ = sound_ && code < Record::put_code && (record.bytes == 4 || record.bytes == 8);
            if (sound_) take_operands(static_cast<AtomicOp>(code), record);
        }
        return sound_;
    }
    bool sound() const { return sound_; }

  private:
    const std::byte* skip(std::size_t bytes) {
        sound_ = sound_ && bytes <= rest_.size();
        const std::byte* const start = rest_.data();
        rest_ = sound_ ? rest_.subspan(bytes) : ByteView();
        return start;
    }
    template <typename Word>
    Word take() {
        Word word = 0;
        const std::byte* const from = skip(sizeof word);
        if (sound_) std::memcpy(&word, from, sizeof word);
        return word;
    }
    void take_operands(AtomicOp op, Record& record) {
        const auto word = [&] {
            return record.bytes == 8 ? take<std::uint64_t>() : take<std::uint32_t>();
        };
        record.atomic = {op, static_cast<std::uint8_t>(record.bytes), word()};
        if (op == AtomicOp::compare_swap) record.atomic.expected = word();
    }

    ByteView rest_;
    bool sound_ = true;
};

}  // namespace farside::rma
