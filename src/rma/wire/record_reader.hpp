#pragma once

#include <utility>

#include "base/error.hpp"
#include "rma/wire/batch.hpp"

namespace farside::rma {

// Reads records from untrusted bytes.
class RecordReader {
  public:
    // Calls visit(record) for each, and throws at the first that is malformed.
    template <typename Visit>
    [[gnu::always_inline]] static void for_each(ByteView records, Visit visit) {
        for (RecordReader reader(records); reader.next_ != reader.end_;) reader.read(visit);
    }

    // Calls visit(region, record) if they are just one region and one other record, and returns
    // what that does. It may throw if they are malformed.
    template <typename Visit>
    [[gnu::always_inline]] static bool try_single(ByteView records, Visit visit) {
        constexpr auto region_tag =
            static_cast<unsigned>(Record::Kind::region) | Record::far_offset;
        constexpr auto get_word =
            static_cast<unsigned>(Record::Kind::get) | Record::fetching | Record::eight_bytes;
        constexpr auto put_word = static_cast<unsigned>(Record::Kind::put) | Record::eight_bytes;
        RecordReader reader(records);
        if (records.size() < 16 || reader.take<std::uint8_t>() != region_tag) return false;
        const auto region = reader.take<std::uint64_t>();
        reader.skip(2);
        bool accepted = false;
        const auto visit_last = [&](const Record& record) __attribute__((always_inline)) {
            accepted = reader.next_ == reader.end_ && visit(region, record);
        };
        // The commonest have a call of their own, in which the compiler knows them.
        if (const unsigned tag = reader.take<std::uint8_t>(); tag == get_word) {
            reader.read_any(get_word, visit_last);
        } else if (tag == put_word) {
            reader.read_any(put_word, visit_last);
        } else {
            reader.read_any(tag, visit_last);
        }
        return accepted;
    }

  private:
    explicit RecordReader(ByteView records) : next_(records.data()), end_(next_ + records.size()) {}

    // Each kind has its own call of `visit`, in which the compiler knows it. Words mostly come in
    // runs of one kind, whose tag need not be decoded again.
    template <typename Visit>
    [[gnu::always_inline]] void read(Visit& visit) {
        constexpr std::size_t word = 8;
        const unsigned tag = take<std::uint8_t>();
        const auto for_run = [&](auto record_at) __attribute__((always_inline)) {
            do {
                visit(record_at(take<std::uint32_t>()));
            } while (next_ != end_ && *next_ == static_cast<std::byte>(tag) && skip(1) != nullptr);
        };
        const unsigned code = tag ^ Record::eight_bytes;
        if (code == static_cast<unsigned>(Record::Kind::put)) {
            for_run([&](std::size_t offset) { return Record::put(offset, skip(word), word); });
        } else if (code == (static_cast<unsigned>(Record::Kind::get) | Record::fetching)) {
            for_run([&](std::size_t offset) { return Record::get(offset, word); });
        } else if (code >= static_cast<unsigned>(AtomicOp::add) &&
                   code <= static_cast<unsigned>(AtomicOp::bit_xor)) {
            for_run([&](std::size_t offset) {
                return Record::update(offset, {static_cast<AtomicOp>(code), word, take_word(word)},
                                      false);
            });
        } else {
            read_any(tag, visit);
        }
    }

    template <typename Visit>
    [[gnu::always_inline]] void read_any(unsigned tag, Visit& visit) {
        const unsigned code = tag & Record::code_mask;
        const bool fetches = (tag & Record::fetching) != 0;
        const std::size_t offset =
            (tag & Record::far_offset) != 0 ? take<std::uint64_t>() : take<std::uint32_t>();
        std::size_t bytes = 8;
        if (const unsigned length = tag & Record::long_length; length == Record::long_length) {
            bytes = take<std::uint32_t>();
        } else if (length != Record::eight_bytes) {
            bytes = length == Record::four_bytes ? 4 : take<std::uint16_t>();
        }

        const auto is = [&](Record::Kind kind) {
            return code == static_cast<unsigned>(kind) && fetches == (kind == Record::Kind::get);
        };
        if (is(Record::Kind::put)) {
            visit(Record::put(offset, skip(bytes), bytes));
        } else if (is(Record::Kind::get)) {
            visit(Record::get(offset, bytes));
        } else if (code <= static_cast<unsigned>(AtomicOp::bit_xor) && (bytes == 4 || bytes == 8)) {
            Atomic atomic{static_cast<AtomicOp>(code), static_cast<std::uint8_t>(bytes)};
            atomic.operand = take_word(bytes);
            if (atomic.op == AtomicOp::compare_swap) atomic.expected = take_word(bytes);
            visit(Record::update(offset, atomic, fetches));
        } else if (is(Record::Kind::region)) {
            visit(Record::region(offset));
        } else if (is(Record::Kind::active_message)) {
            visit(Record::active_message(offset, {skip(bytes), bytes}));
        } else if (is(Record::Kind::accumulate)) {
            Factor factor{take<Factor::Type>()};
            const std::size_t element = factor.element_bytes();
            if (factor.type > Factor::Type::complex_double || bytes % element != 0) refuse();
            std::memcpy(factor.value.data(), skip(element), element);
            visit(Record::accumulate(offset, skip(bytes), bytes, factor));
        } else {
            refuse();
        }
    }

    [[gnu::always_inline]] const std::byte* skip(std::size_t bytes) {
        if (bytes > static_cast<std::size_t>(end_ - next_)) refuse();
        return std::exchange(next_, next_ + bytes);
    }
    template <typename Word>
    [[gnu::always_inline]] Word take() {
        Word word{};
        std::memcpy(&word, skip(sizeof word), sizeof word);
        return word;
    }
    [[gnu::always_inline]] std::uint64_t take_word(std::size_t bytes) {
        return bytes == 8 ? take<std::uint64_t>() : take<std::uint32_t>();
    }
    [[noreturn, gnu::cold]] static void refuse() { throw Error(Fault::malformed, "a bad record"); }

    const std::byte* next_;
    const std::byte* end_;
};

}  // namespace farside::rma
