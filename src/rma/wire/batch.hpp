#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/codec.hpp"
#include "cpu/access.hpp"
#include "memory/key.hpp"
#include "os/memory/mapping.hpp"
#include "rma/wire/buffer.hpp"
#include "rma/wire/message.hpp"

// Small operations for one peer, packed into one message that the target applies in order.
//
// A record is a tag, an offset of 4 or 8 bytes, a length of 2 or 4 bytes unless the tag gives it,
// and then an atomic's operands, or any data. An accumulate has a type and a factor before its
// data. The reply has what the records fetch, one after the other. This is inline, because it runs
// for every small operation.
namespace farside::rma {

struct Record {
    // A `region` names the one that the following records are for, in place of an offset. An
    // `active_message` is data for the target's AmHandler, and its offset is a box.
    enum class Kind : std::uint8_t {
        atomic = 0,
        put = 8,
        get = 9,
        region = 10,
        active_message = 11,
        accumulate = 12
    };

    Kind kind = Kind::put;
    bool fetches = false;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const std::byte* data = nullptr;  // of a put, an active message or an accumulate
    Atomic atomic;
    const Factor* factor = nullptr;

    static Record put(std::size_t offset, const void* from, std::size_t bytes) {
        return {Kind::put, false, offset, bytes, static_cast<const std::byte*>(from), {}};
    }
    static Record get(std::size_t offset, std::size_t bytes) {
        return {Kind::get, true, offset, bytes, nullptr, {}};
    }
    static Record update(std::size_t offset, const Atomic& atomic, bool fetches) {
        return {Kind::atomic, fetches, offset, atomic.width, nullptr, atomic};
    }
    static Record transfer(bool write, const Piece& piece) {
        return write ? put(piece.offset, piece.local, piece.bytes) : get(piece.offset, piece.bytes);
    }
    static Record accumulate(std::size_t offset, const void* from, std::size_t bytes,
                             const Factor& factor) {
        return {Kind::accumulate, false, offset, bytes, static_cast<const std::byte*>(from), {},
                &factor};
    }
    static Record region(std::uint64_t id) { return {Kind::region, false, id, 0, nullptr, {}}; }
    static Record active_message(std::uint64_t box, ByteView text) {
        return {Kind::active_message, false, box, text.size(), text.data(), {}};
    }

    bool carries_data() const {
        return kind == Kind::put || kind == Kind::active_message || kind == Kind::accumulate;
    }

    // For a put, a get or an atomic.
    [[gnu::always_inline]] bool is_allowed_by(const Key& key) const {
        if (kind == Kind::atomic) return key.allows(offset, atomic);
        return key.allows(offset, bytes, kind == Kind::put ? Rights::write : Rights::read);
    }
    // Throws unless the key allows it.
    void check(const Key& key) const {
        if (kind == Kind::atomic) {
            key.check(offset, atomic);
        } else if (kind == Kind::active_message) {
            key.check(0, 0, Rights::write);
        } else if (kind == Kind::accumulate) {
            key.check(offset, bytes, Rights::read_write);
        } else {
            key.check(offset, bytes, kind == Kind::put ? Rights::write : Rights::read);
        }
    }

    // The tag's low bits are an AtomicOp, or else a Kind.
    static constexpr unsigned code_mask = 0x0f;
    static constexpr unsigned fetching = 0x10;
    static constexpr unsigned far_offset = 0x20;
    static constexpr unsigned four_bytes = 0x40;
    static constexpr unsigned eight_bytes = 0x80;
    static constexpr unsigned long_length = four_bytes | eight_bytes;
    // Apart from its data, and with a `region` before it.
    static constexpr std::size_t longest = 11 + 1 + 8 + 4 + 1 + Factor::longest;
};

class Batch {
  public:
    // For a new one, or after trim(). `room` bounds both the records and what they fetch. It is a
    // rail's least at least, and largest_batch at most.
    void reset(std::size_t room, recycled::Pool& pool) {
        pool_ = &pool;
        room_ = room;
        capacity_ = bytes_ ? short_size - Head::usual_size : 0;
        used_ = fetched_ = results_ = 0;
    }
    // Keeps only the memory that a short batch needs.
    void trim() {
        if (is_long_) shrink();
    }

    // Whether operations of that size should share a batch with that room. None does if it is 0.
    static bool suits(std::size_t bytes, std::size_t room) {
        return bytes < too_long_to_share(room);
    }
    static std::size_t too_long_to_share(std::size_t room) {
        return std::min(room / 2, usual_message);
    }
    // The longest put or get that an empty one takes.
    static std::size_t longest_piece(std::size_t room) { return room - Record::longest; }

    // Whether it surely takes records of that size in all, Record::longest included for each.
    bool has_room_for(std::size_t bytes) const {
        return std::max(used_, fetched_) + bytes <= room_;
    }
    // False if it is too full. What the record fetches will go to `result`.
    [[gnu::always_inline]] bool try_add(std::uint64_t region, const Record& record, void* result) {
        const std::size_t carried = record.carries_data() ? record.bytes : 0;
        const std::size_t needed = used_ + Record::longest + carried;
        if (needed > capacity_ && !try_grow(needed)) return false;
        if (record.fetches) {
            if (fetched_ + record.bytes > room_) return false;
            fetched_ += record.bytes;
            expect(static_cast<std::byte*>(result), record.bytes);
        }
        std::byte* const end = bytes_.data() + Head::usual_size + used_;
        append(record, region != region_ || used_ == 0 ? write_region(end, region) : end);
        return true;
    }

    // The same for its first, which suits it.
    [[gnu::always_inline]] void start(std::uint64_t region, const Record& record, void* result) {
        const std::size_t needed = Record::longest + (record.carries_data() ? record.bytes : 0);
        if (needed > capacity_) try_grow(needed);
        if (record.fetches) {
            if (!destinations_) grow(destinations_, 0, short_size);
            new (results()) os::Bytes(static_cast<std::byte*>(result), record.bytes);
            fetched_ = record.bytes;
            results_ = 1;
        }
        append(record, write_region(bytes_.data() + Head::usual_size, region));
    }

    ByteView records() const { return {bytes_.data() + Head::usual_size, used_}; }
    // The same, after room for a head.
    os::Bytes records_with_headroom() const { return {bytes_.data(), Head::usual_size + used_}; }
    std::size_t fetched() const { return fetched_; }
    // Copies what it has fetched to where that is wanted.
    [[gnu::always_inline]] void scatter(const std::byte* fetched) const {
        for (const os::Bytes to : std::span(results(), results_)) {
            cpu::copy(to.data(), fetched, to.size());
            fetched += to.size();
        }
    }

  private:
    // Most batches stay short, and there may be one for each of many peers.
    static constexpr std::size_t short_size = 256;

    [[gnu::noinline]] bool try_grow(std::size_t needed) {
        if (needed > room_) return false;
        const bool is_short = needed <= short_size - Head::usual_size;
        capacity_ = is_short ? short_size - Head::usual_size : std::min(room_, 16 * needed);
        grow(bytes_, bytes_ ? Head::usual_size + used_ : 0, Head::usual_size + capacity_);
        return true;
    }
    [[gnu::noinline]] void shrink() {
        if (bytes_.size() > short_size) bytes_ = {};
        if (destinations_.size() > short_size) destinations_ = {};
        is_long_ = false;
    }
    [[gnu::noinline]] void grow(Buffer& buffer, std::size_t used, std::size_t size) {
        is_long_ = is_long_ || size > short_size;
        Buffer larger(size, *pool_);
        std::copy_n(buffer.data(), used, larger.data());
        buffer = std::move(larger);
    }

    os::Bytes* results() const { return reinterpret_cast<os::Bytes*>(destinations_.data()); }
    // Results often go one after the other.
    [[gnu::always_inline]] void expect(std::byte* result, std::size_t bytes) {
        if (results_ != 0) {
            os::Bytes& last = results()[results_ - 1];
            if (os::end_of(last) == os::start_of({result, bytes})) {
                last = {last.data(), last.size() + bytes};
                return;
            }
        }
        const std::size_t used = results_ * sizeof(os::Bytes);
        if (used == destinations_.size()) grow(destinations_, used, std::max(short_size, 4 * used));
        new (&results()[results_++]) os::Bytes(result, bytes);
    }

    // Returns where it ends.
    [[gnu::always_inline]] std::byte* write_region(std::byte* out, std::uint64_t region) {
        constexpr std::uint16_t no_length = 0;
        *out = static_cast<std::byte>(static_cast<unsigned>(Record::Kind::region) |
                                      Record::far_offset);
        std::memcpy(out + 1, &(region_ = region), sizeof region);
        std::memcpy(out + 1 + sizeof region, &no_length, sizeof no_length);
        return out + 1 + sizeof region + sizeof no_length;
    }
    void append(const Record& record, std::byte* start);

    Buffer bytes_;
    std::size_t room_ = 0;
    std::size_t capacity_ = 0;
    std::size_t used_ = 0;
    std::size_t fetched_ = 0;
    std::uint64_t region_ = 0;
    Buffer destinations_;  // of what it fetches
    std::size_t results_ = 0;
    bool is_long_ = false;
    recycled::Pool* pool_ = nullptr;
};

[[gnu::always_inline]] inline void Batch::append(const Record& record, std::byte* start) {
    std::byte* const buffer = bytes_.data() + Head::usual_size;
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
    } else if (record.bytes > UINT16_MAX) {
        tag |= Record::long_length;
        add(record.bytes, 4);
    } else {
        add(record.bytes, 2);
    }
    if (record.kind == Record::Kind::atomic) {
        tag |= static_cast<unsigned>(record.atomic.op);
        add(record.atomic.operand, record.bytes);
        if (record.atomic.op == AtomicOp::compare_swap) add(record.atomic.expected, record.bytes);
    } else {
        tag |= static_cast<unsigned>(record.kind);
    }
    if (record.kind == Record::Kind::accumulate) {
        *end++ = static_cast<std::byte>(record.factor->type);
        end = std::copy_n(record.factor->value.begin(), record.factor->element_bytes(), end);
    }
    if (record.carries_data()) {
        cpu::copy(end, record.data, record.bytes);
        end += record.bytes;
    }
    *start = static_cast<std::byte>(tag);
    used_ = static_cast<std::size_t>(end - buffer);
}

}  // namespace farside::rma
