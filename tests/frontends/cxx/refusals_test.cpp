// Bad input fails at the initiator, and changes nothing at the target.

#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "memory/key.hpp"
#include "pair.hpp"
#include "transport/address.hpp"

namespace farside {
namespace {

static_assert(!std::is_constructible_v<Stream, Engine>);
static_assert(!std::is_constructible_v<RemoteRegion, Region>);
static_assert(!std::is_default_constructible_v<Stream>);

TEST_F(Pair, AMissingValueThrowsItsCause) {
    const Result<Peer> refused = initiator.add_peer(Blob(3));
    EXPECT_THAT([&] { refused.value(); },
                testing::Throws<Failure>(testing::AllOf(
                    testing::Property(&Failure::fault, Fault::malformed),
                    testing::Property(&Failure::what, testing::StrEq(refused.status().message)))));
}

TEST_P(Contract, AnAccessOutOfRangeChangesNothing) {
    const Region region = make_region(large);
    const RemoteRegion remote = reach(region);
    Blob data = noise(large + 1);
    const std::vector<Piece> list{{data.data(), 0, 8}, {data.data(), large - 7, 8}};
    for (const Completion& refused : {
             stream.put(remote, 0, data.data(), large + 1),
             stream.put(remote, large, data.data(), 1),
             stream.put(remote, SIZE_MAX, data.data(), 2),
             stream.put(remote, 2, data.data(), SIZE_MAX),
             stream.get(remote, large + 1, data.data(), 0),
             stream.put(remote, list),
             stream.put(remote, 8, data.data(), {3, 8, -8, 8}),
             stream.put(remote, 0, data.data(), {2, 8, large - 7, 8}),
             stream.atomic64(remote, large - 1, AtomicOp::add, 1),
             stream.put_signal(remote, 0, data.data(), 8, remote, large + 7, AtomicOp::add, 1),
         }) {
        EXPECT_TRUE(ends(refused, Fault::out_of_range));
    }
    EXPECT_TRUE(
        ends(stream.put(remote, 0, data.data(), {SIZE_MAX, 8, 16, 16}), Fault::invalid_argument));
    EXPECT_TRUE(ends(stream.put(remote, 0, nullptr, 8), Fault::invalid_argument));
    EXPECT_TRUE(ends(stream.atomic64(remote, 4, AtomicOp::add, 1), Fault::invalid_argument));
    EXPECT_TRUE(is(stream.flush(soon()), Fault::out_of_range, "300002 bytes at offset 0"));
    EXPECT_TRUE(same(contents(region), Blob(large)));

    stream.put(remote, 0, data.data(), large);
    EXPECT_TRUE(flushes(stream));
}

TEST_P(Contract, RightsAreKept) {
    for (const Rights rights : {Rights::none, Rights::read, Rights::write}) {
        const Region region = make_region(large, rights);
        const RemoteRegion remote = reach(region);
        EXPECT_EQ(remote.rights(), rights);
        const auto unless = [&](Rights needed) {
            return rights == needed ? Fault::none : Fault::denied;
        };
        const Blob data = noise(large);
        Blob back = data;
        for (const std::size_t bytes : {small, large}) {
            EXPECT_TRUE(ends(stream.put(remote, 0, data.data(), bytes), unless(Rights::write)));
            EXPECT_TRUE(ends(stream.get(remote, 0, back.data(), bytes), unless(Rights::read)));
        }
        EXPECT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::load, 0), unless(Rights::read)));
        EXPECT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::swap, 1), Fault::denied));
        EXPECT_TRUE(same(contents(region), rights == Rights::write ? data : Blob(large)));
        EXPECT_TRUE(same(back, rights == Rights::read ? Blob(large) : data));
    }
}

TEST_P(Contract, AFailureCancelsWhatFollowsItsFence) {
    const Region region = make_region(8);
    const RemoteRegion remote = reach(region);
    const Blob data = noise(16);
    stream.put(remote, 0, data.data(), 16);
    stream.fence();
    EXPECT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::store, 1), Fault::cancelled));
    EXPECT_TRUE(flushes(stream, Fault::out_of_range));
    EXPECT_TRUE(same(contents(region), Blob(8)));
    EXPECT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::store, 1)));
}

TEST_P(Contract, ARevokedKeyIsRefusedWhetherOrNotItWasUsed) {
    const Blob data = noise(large);
    for (const bool used : {false, true}) {
        for (const std::size_t bytes : {small, large}) {
            std::optional<Region> region = make_region(large);
            const RemoteRegion remote = reach(*region);
            Blob back(large);
            EXPECT_TRUE(!used || ends(stream.get(remote, 0, back.data(), large)));
            const std::span memory(region->data(), large);
            region.reset();
            EXPECT_TRUE(ends(stream.put(remote, 0, data.data(), bytes), Fault::revoked));
            EXPECT_TRUE(ends(stream.atomic64(remote, 0, AtomicOp::add, 1), Fault::revoked));
            EXPECT_TRUE(is(remote.explain(bytes).status(), Fault::revoked));
            EXPECT_EQ(remote.pointer(), nullptr);
            EXPECT_TRUE(allocated() || same(memory, Blob(large)));
        }
    }
    const Region region = make_region(large);
    EXPECT_TRUE(ends(stream.put(reach(region), 0, data.data(), large)));
}

TEST_F(Pair, NothingArrivesOnceARegionIsDestroyed) {
    Blob memory(4 * large);
    const Blob data(memory.size(), std::byte{1});
    for (int round = 0; round < 4; ++round) {
        std::optional<Region> region = need(target.register_memory(memory.data(), memory.size()));
        const RemoteRegion remote = reach(*region);
        std::atomic<int> puts = 0;
        std::jthread writer([&] {
            while (stream.put(remote, 0, data.data(), data.size()).wait(soon()).ok()) ++puts;
            puts += 2;
            EXPECT_TRUE(flushes(stream, Fault::revoked));
        });
        while (puts < 2) std::this_thread::yield();
        region.reset();
        std::ranges::fill(memory, std::byte{0});
        writer.join();
        ASSERT_TRUE(same(memory, Blob(memory.size())));
    }
}

TEST_F(Pair, OverlappingRegionsAreRevokedApart) {
    Blob memory(2 * large);
    const Blob data = noise(large);
    std::optional<Region> outer = need(target.register_memory(memory.data(), memory.size()));
    const Region inner = need(target.register_memory(&memory[large - 3], large));
    const RemoteRegion revoked = reach(*outer);
    outer.reset();
    EXPECT_TRUE(ends(stream.put(revoked, 0, data.data(), large), Fault::revoked));
    EXPECT_TRUE(ends(stream.put(reach(inner), 0, data.data(), large)));
    Blob expected(memory.size());
    std::ranges::copy(data, &expected[large - 3]);
    EXPECT_TRUE(same(memory, expected));
}

TEST_F(Pair, TheTargetDoesNotBelieveAnAlteredKey) {
    Blob memory(2 * large);
    const Blob data = noise(large);
    for (const Rights rights : {Rights::read, Rights::read_write}) {
        const Region region = need(target.register_memory(memory.data(), large, {rights}));
        Key key = Key::unpack(region.key());
        key.size = memory.size();
        key.rights = Rights::read_write;
        const std::size_t offset = rights == Rights::read ? 0 : large + 7;
        const auto forged = [&] { return need(peer.unpack(key.pack())); };
        EXPECT_FALSE(stream.put(forged(), offset, data.data(), small).wait(soon()).ok());
        EXPECT_FALSE(stream.put(forged(), offset, data.data(), large - 7).wait(soon()).ok());
        EXPECT_FALSE(stream.atomic64(forged(), offset, AtomicOp::add, 1).wait(soon()).ok());
    }
    EXPECT_TRUE(same(memory, Blob(memory.size())));
}

TEST_P(Contract, AnEmptyRegionHasAValidKey) {
    const Region region = make_region(0);
    const RemoteRegion remote = reach(region);
    EXPECT_EQ(remote.size(), 0);
    EXPECT_TRUE(ends(stream.put(remote, 0, nullptr, 0)));
    EXPECT_TRUE(ends(stream.put(remote, 0, "x", 1), Fault::out_of_range));
}

TEST_F(Pair, APeerOfAnotherReleaseIsRefusedWithBothVersions) {
    Address address = Address::unpack(target.address());
    address.protocol = 1;
    EXPECT_TRUE(is(initiator.add_peer(address.pack()).status(), Fault::unsupported,
                   "have version 1, and ours have version 2"));
    address.protocol = 3;
    EXPECT_TRUE(is(initiator.add_peer(address.pack()).status(), Fault::newer_version,
                   "have version 3, and ours have version 2"));
}

TEST_F(Pair, BadKeysAndAddressesAreErrorValues) {
    const Region region = need(target.allocate(8));
    const auto expect_refusals = [](const Blob& good, auto use) {
        EXPECT_TRUE(is(use({}), Fault::malformed, "cut short"));
        EXPECT_TRUE(is(use(Blob(good.begin(), good.end() - 1)), Fault::malformed, "should have"));
        Blob bad = good;
        bad[good.size() / 2] ^= std::byte{1};
        EXPECT_TRUE(is(use(bad), Fault::malformed, "corrupt"));
        bad[3] = std::byte{9};
        EXPECT_TRUE(is(use(bad), Fault::newer_version, "version 9"));
    };
    expect_refusals(region.key(), [&](const Blob& key) { return peer.unpack(key).status(); });
    expect_refusals(target.address(),
                    [&](const Blob& address) { return initiator.add_peer(address).status(); });
    EXPECT_TRUE(is(peer.unpack(target.address()).status(), Fault::malformed, "no key"));
    EXPECT_TRUE(is(peer.unpack(need(initiator.allocate(8)).key()).status(), Fault::invalid_argument,
                   "not from peer"));
    EXPECT_TRUE(ends(target.new_stream().put(reach(region), 0, "x", 1), Fault::invalid_argument));
}

TEST_F(Pair, OnlyWhatIsMappedCanBeRegistered) {
    constexpr std::size_t page = 64 << 10;
    auto* const pages = static_cast<std::byte*>(
        mmap(nullptr, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + (2 * page), page, PROT_NONE);
    const auto refusal = [&](const void* start, std::size_t bytes, Rights rights) {
        return target.register_memory(start, bytes, {rights}).status();
    };
    EXPECT_TRUE(is(refusal(pages, page, Rights::read_write), Fault::invalid_argument, "read-only"));
    EXPECT_TRUE(
        is(refusal(pages, 3 * page, Rights::read), Fault::invalid_argument, "not all mapped"));
    EXPECT_TRUE(is(refusal(nullptr, page, Rights::read), Fault::invalid_argument, "null"));
    EXPECT_TRUE(is(refusal(pages, SIZE_MAX, Rights::read), Fault::invalid_argument, "negative"));
    EXPECT_FALSE(target.allocate(SIZE_MAX).ok());
    EXPECT_FALSE(target.allocate(PTRDIFF_MAX).ok());
    {
        const Region region = need(target.register_memory(pages, 2 * page, {Rights::read}));
        Blob back = noise(2 * page);
        EXPECT_TRUE(ends(stream.get(reach(region), 0, back.data(), back.size())));
        EXPECT_TRUE(same(back, Blob(back.size())));
    }
    munmap(pages, 3 * page);
}

}  // namespace
}  // namespace farside
