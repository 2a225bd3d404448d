#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/codec.hpp"
#include "memory/key.hpp"
#include "os/mapping.hpp"
#include "rma/buffer.hpp"
#include "transport/address.hpp"
#include "transport/shm/access.hpp"

// Small operations for one peer, packed into one message that the target applies in order.
//
// A record is a tag, an offset of 4 or 8 bytes, a length of 2 or 4 bytes unless the tag gives it,
// and then an atomic's operands, or any data. An accumulate has a type and a factor before its
// data. The reply has what the records fetch, one after the other. This is inline, because it runs
// for every small operation.
namespace farside::rma {

struct Record {
    // A `region` names the one that the following records are for, in place of an offset. A
    // `letter` is data for the target's Addressee, and its offset is a box.
    enum class Kind : std::uint8_t {
        atomic = 0,
        put = 8,
        get = 9,
        region = 10,
        letter = 11,
        accumulate = 12
    };

    Kind kind = Kind::put;
    bool fetches = false;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const std::byte* data = nullptr;  // of a put, a letter or an accumulate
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
    static Record letter(std::uint64_t box, ByteView text) {
        return {Kind::letter, false, box, text.size(), text.data(), {}};
    }

    bool carries_data() const {
        return kind == Kind::put || kind == Kind::letter || kind == Kind::accumulate;
    }

    // Throws unless the key allows it.
    void check(const Key& key) const {
        if (kind == Kind::atomic) {
            key.check(offset, atomic);
        } else if (kind == Kind::letter) {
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
    Batch() = default;
    // `room` bounds both the records and what they fetch. It is largest_batch at most.
    explicit Batch(std::size_t room) : room_(room) {}
    static void* operator new(std::size_t bytes) { return recycled::take(bytes); }
    static void operator delete(void* batch) { recycled::give_back(batch, sizeof(Batch)); }

    // One put or get of any length. A put's data is not copied, and must follow these records.
    static Batch of_stripe(std::uint64_t region, bool write, const Piece& piece) {
        Batch batch(Record::longest);
        batch.try_grow(Record::longest);
        batch.append(Record::region(region));
        batch.append(Record::transfer(write, piece), false);
        if (!write)
            batch.destinations_.emplace_back(static_cast<std::byte*>(piece.local), piece.bytes);
        return batch;
    }

    // Whether operations of that size should share a batch with that room. None does if it is 0.
    static bool suits(std::size_t bytes, std::size_t room) {
        return bytes < std::min(room / 2, usual_message);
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
        if (region != region_ || used_ == 0) append(Record::region(region_ = region));
        append(record);
        return true;
    }

    ByteView records() const { return {bytes_.data(), used_}; }
    // Of what it fetches.
    std::span<const os::Bytes> destinations() const { return destinations_; }

  private:
    // Most batches stay short, and there may be one for each of many peers.
    [[gnu::noinline]] bool try_grow(std::size_t needed) {
        if (needed > room_) return false;
        capacity_ = std::min(room_, needed <= 512 ? 512 : 12 * needed);
        Buffer larger(capacity_);
        std::ranges::copy(records(), larger.data());
        bytes_ = std::move(larger);
        return true;
    }
    // Results often go one after the other.
    [[gnu::always_inline]] void expect(std::byte* result, std::size_t bytes) {
        if (!destinations_.empty() &&
            os::end_of(destinations_.back()) == os::start_of({result, bytes})) {
            destinations_.back() = {destinations_.back().data(),
                                    destinations_.back().size() + bytes};
        } else {
            destinations_.emplace_back(result, bytes);
        }
    }
    void append(const Record& record, bool with_data = true);

    Buffer bytes_;
    std::size_t room_ = 0;
    std::size_t capacity_ = 0;
    std::size_t used_ = 0;
    std::size_t fetched_ = 0;
    std::uint64_t region_ = 0;
    recycled::Vector<os::Bytes> destinations_;
};

[[gnu::always_inline]] inline void Batch::append(const Record& record, bool with_data) {
    std::byte* const buffer = bytes_.data();
    std::byte* const start = buffer + used_;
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
    if (with_data && record.carries_data()) {
        shm::copy(end, record.data, record.bytes);
        end += record.bytes;
    }
    *start = static_cast<std::byte>(tag);
    used_ = static_cast<std::size_t>(end - buffer);
}

}  // namespace farside::rma
