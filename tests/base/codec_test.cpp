#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/error.hpp"
#include "memory/key.hpp"
#include "rma/wire/message.hpp"
#include "rma/wire/record_reader.hpp"
#include "transport/address.hpp"

namespace farside {
namespace {

template <typename T>
T any() {
    return *rc::gen::resize(100, rc::gen::arbitrary<T>());
}

std::size_t below(std::size_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end));
}

Blob any_bytes(std::size_t count) {
    Blob bytes(count);
    for (std::byte& byte : bytes) byte = std::byte{any<std::uint8_t>()};
    return bytes;
}

Key any_key() {
    Key key{any<std::uint64_t>(),
            any<std::uint64_t>(),
            any<std::uint64_t>() / 2,
            MemoryType::host,
            static_cast<Rights>(below(4)),
            static_cast<Backing>(below(4)),
            static_cast<std::uint8_t>(below(8)),
            {}};
    if (key.backing == Backing::staged) key.type = MemoryType::cuda;
    for (std::size_t rail = below(100); rail < most_rails; rail += 1 + below(200)) {
        key.rails.push_back({static_cast<std::uint8_t>(rail),
                             any<std::uint64_t>(),
                             any<std::uint64_t>(),
                             {any<std::uint32_t>(), any<std::uint32_t>()}});
    }
    return key;
}

Address any_address() {
    Address address{any<std::uint64_t>(), {any<std::uint64_t>(), any<std::uint64_t>()}, {}};
    for (std::size_t left = below(4); left > 0; --left) {
        const os::IpAddress ip{any_bytes(std::array{0UL, 4UL, 16UL}.at(below(3))), 0};
        address.rails.push_back({"family", std::string(below(9), 'n'), any_bytes(1 + below(40)), ip,
                                 static_cast<std::uint32_t>(smallest_message_limit + below(8000))});
    }
    return address;
}

template <typename Decode>
bool refuses(Decode decode, ByteView bytes) {
    try {
        decode(bytes);
        return false;
    } catch (const Error& error) {
        return error.status().fault == Fault::malformed ||
               error.status().fault == Fault::newer_version;
    }
}

template <typename T>
void expect_exact_and_fragile(const T& value) {
    Blob bytes = value.pack();
    RC_ASSERT(T::unpack(bytes) == value);
    RC_ASSERT(refuses(T::unpack, ByteView(bytes).first(below(bytes.size()))));
    bytes[below(bytes.size())] ^= static_cast<std::byte>(1 + below(255));
    RC_ASSERT(refuses(T::unpack, bytes));
}

TEST(Codec, KeysAndAddressesComeBackWholeOrNotAtAll) {
    EXPECT_TRUE(rc::check([] { expect_exact_and_fragile(any_key()); }));
    EXPECT_TRUE(rc::check([] { expect_exact_and_fragile(any_address()); }));
}

TEST(Codec, AHeadIsReadOnlyWithAllOfItsMessage) {
    using rma::Head;
    EXPECT_TRUE(rc::check([] {
        const auto kind =
            static_cast<rma::Kind>(below(static_cast<std::size_t>(rma::Kind::closed) + 1));
        Head head = Head::of(kind, any<std::uint64_t>(), any<std::uint64_t>());
        head.window = static_cast<std::uint8_t>(1 + below(rma::widest_window));
        head.offset = head.is_stripe() ? any<std::uint64_t>() : 0;
        const Blob payload = any_bytes(below(50));
        head.payload_bytes = static_cast<std::uint32_t>(payload.size());
        head.lead = any<std::uint8_t>();
        head.follows = any<std::uint8_t>();
        head.epoch = any<std::uint16_t>();
        head.acked = any<std::uint32_t>();
        head.ack_first = any<std::uint64_t>();
        Blob bytes = Outgoing{head.bytes(), payload}.joined();
        head.write_to(bytes.data());
        RC_ASSERT(
            std::ranges::equal(Head::read(bytes, bytes.size()).value().bytes(), head.bytes()));
        const ByteView cut_short = ByteView(bytes).first(below(bytes.size()));
        RC_ASSERT(!Head::read(cut_short, cut_short.size()));
        bytes.emplace_back();
        RC_ASSERT(!Head::read(bytes, bytes.size()));
    }));
}

TEST(Codec, BatchesGiveBackTheirRecordsAndKeepToTheirRoom) {
    using rma::Record;
    EXPECT_TRUE(rc::check([] {
        const Blob data = any_bytes(20);
        const std::array<Factor, 2> factors{
            {{Factor::Type::real, {std::byte{7}}}, {Factor::Type::complex_double, {std::byte{9}}}}};
        const std::size_t room = 300 + below(900);
        rma::Batch batch;
        batch.reset(room, recycled::Pool::common());
        std::vector<Record> added;
        std::size_t fetched = 0;
        for (std::uint64_t last_region = 0;;) {
            const std::size_t offset = any<std::uint64_t>() >> below(64);
            const auto op = static_cast<AtomicOp>(below(8));
            const Atomic atomic{op, static_cast<std::uint8_t>(4 + (4 * below(2))),
                                any<std::uint32_t>(),
                                op == AtomicOp::compare_swap ? any<std::uint32_t>() : 0};
            const Factor& factor = factors.at(below(factors.size()));
            const std::array choices{
                Record::accumulate(offset, data.data(), factor.element_bytes(), factor),
                Record::put(offset, data.data(), below(20)), Record::get(offset, below(20)),
                Record::update(offset, atomic, below(2) == 0),
                Record::active_message(offset, data)};
            const Record record = choices.at(below(choices.size()));
            const std::uint64_t region = below(2) << 40;
            if (!batch.try_add(region, record, nullptr)) break;
            if (std::exchange(last_region, region) != region || added.empty())
                added.push_back(Record::region(region));
            added.push_back(record);
            fetched += record.fetches ? record.bytes : 0;
        }
        RC_ASSERT(batch.records().size() <= room && fetched <= room);

        const auto summary = [](const Record& of) {
            const Atomic atomic = of.kind == Record::Kind::atomic ? of.atomic : Atomic{};
            const Factor factor = of.factor != nullptr ? *of.factor : Factor{};
            const Blob carried = of.carries_data() ? Blob(of.data, of.data + of.bytes) : Blob();
            return std::tuple(of.kind, of.fetches, of.offset, of.bytes, carried, atomic.op,
                              atomic.operand, atomic.expected, factor.type, factor.value);
        };
        std::size_t next = 0;
        rma::RecordReader::for_each(batch.records(), [&](const Record& read) {
            const bool same = summary(read) == summary(added.at(next++));
            RC_ASSERT(same);
        });
        RC_ASSERT(next == added.size());
        const auto read = [](ByteView records) {
            rma::RecordReader::for_each(records, [](const Record&) {});
        };
        RC_ASSERT(refuses(read, batch.records().first(batch.records().size() - 1)));
    }));
}

TEST(Codec, ASoundChecksumDoesNotExcuseNonsense) {
    const auto key_with = [](auto change) {
        Key key{.rails = {{}, {.rail = 1, .distance = {}}}};
        change(key);
        return key.pack();
    };
    EXPECT_FALSE(refuses(Key::unpack, key_with([](Key&) {})));
    EXPECT_TRUE(refuses(Key::unpack, key_with([](Key& key) { key.rails[1].rail = 0; })));
    EXPECT_TRUE(refuses(Key::unpack, key_with([](Key& key) { key.size = SIZE_MAX; })));
    EXPECT_TRUE(refuses(Key::unpack, key_with([](Key& key) { key.type = MemoryType::cuda; })));
    EXPECT_TRUE(
        refuses(Address::unpack, Address{1, {}, {{"tcp", "\033[2J", Blob(4), {}, 512}}}.pack()));
    EXPECT_TRUE(refuses(Address::unpack,
                        Address{1, {}, {{"tcp", "eth0", Blob(4), {Blob(4), 33}, 512}}}.pack()));

    for (const rma::Head head :
         {rma::Head{.window = 0}, rma::Head{.window = rma::widest_window + 1},
          rma::Head{.version = 1}})
        EXPECT_FALSE(rma::Head::read(head.bytes(), head.size()));
}

// Written out from docs/keys.md, with zlib's checksum. These bytes must open in every later
// release.
TEST(Codec, VersionOneNeverChanges) {
    const Key key{1,
                  2,
                  4096,
                  MemoryType::host,
                  Rights::read_write,
                  Backing::process,
                  4,
                  {{1, 0xabcd, 0x7000, {2000, 12'500}}}};
    EXPECT_EQ(from_hex("46534b014300000001000000000000000200000000000000001000000000000000030104"
                       "010001cdab0000000000000070000000000000d0070000d43000005ad9e884"),
              key.pack());
    const os::IpAddress ip{from_hex("0a000001").value_or(Blob()), 24};
    const Address address{1, {2, 3}, {{"tcp", "eth0", Blob(2, std::byte{9}), ip, 8192}}, 1};
    const Blob packed =
        from_hex(
            "465341014000000001000000000000000200000000000000030000000000000001000300"
            "7463700400657468300200090904000a0000011800200000e0c75fdc")
            .value_or(Blob());
    EXPECT_EQ(packed, address.pack());
    EXPECT_EQ(Address::unpack(packed), address);
    EXPECT_EQ(Key::unpack(key.pack()), key);
}

TEST(Codec, AnAddressOfVersionTwoNeverChanges) {
    const os::IpAddress ip{from_hex("0a000001").value_or(Blob()), 24};
    const Address address{1, {2, 3}, {{"tcp", "eth0", Blob(2, std::byte{9}), ip, 8192}}, 2};
    const Blob packed =
        from_hex(
            "465341024100000001000000000000000200000000000000030000000000000001000300"
            "7463700400657468300200090904000a000001180020000002cff1395b")
            .value_or(Blob());
    EXPECT_EQ(packed, address.pack());
    EXPECT_EQ(Address::unpack(packed), address);
}

}  // namespace
}  // namespace farside
