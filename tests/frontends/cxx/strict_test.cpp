// What only the strict provider can show: registrations, their failures, and device memory.

#include <fcntl.h>
#include <sys/mman.h>

#include <thread>

#include "doubles/strict/control.hpp"
#include "memory/key.hpp"
#include "on_gpu.hpp"
#include "os/memory/memory_file.hpp"
#include "os/memory/unmap_watch.hpp"

namespace farside {
namespace {

using testing::ElementsAre;

constexpr std::size_t nics = 2;

class Strict : public Pair {
  protected:
    void TearDown() override { strict::limit_pinning(SIZE_MAX); }

    static bool can_watch_pages() {
        // Between guards, since our copy of the watcher must not claim what the library's needs.
        const os::Mapping guarded = os::Mapping::try_reserve(3 * os::page_size());
        const os::Bytes page = guarded.range().subspan(os::page_size(), os::page_size());
        return mprotect(page.data(), page.size(), PROT_READ) == 0 &&
               os::UnmapWatch::start(page) != nullptr;
    }
};

TEST_F(Strict, AFailedRegistrationLeavesNothingAndNamesItsCause) {
    const Engine fresh = need(Engine::open());
    Blob memory(1 << 20);
    for (std::size_t nth = 1; nth <= nics; ++nth) {
        const strict::Counts before = strict::counts();
        strict::fail_registration(nth);
        const Status status = fresh.register_memory(memory.data(), memory.size()).status();
        EXPECT_TRUE(is(status, Fault::no_resources,
                       "cannot register 1 MiB on rail nic" + std::to_string(nth - 1)));
        EXPECT_TRUE(is(status, Fault::no_resources, "`ulimit -l`"));
        strict::fail_registration(nth);
        EXPECT_TRUE(is(fresh.allocate(memory.size()).status(), Fault::no_resources));
        EXPECT_EQ(strict::counts().registrations, before.registrations);
        EXPECT_EQ(strict::counts().pinned_bytes, before.pinned_bytes);
    }
    EXPECT_EQ(
        Key::unpack(need(fresh.register_memory(memory.data(), memory.size())).key()).rails.size(),
        nics);
}

TEST_F(Strict, RepeatedAndOverlappingRegionsShareARegistration) {
    if (!can_watch_pages()) GTEST_SKIP() << "userfaultfd is not allowed here, so nothing is shared";
    Blob memory(large);
    const std::size_t before = strict::counts().registrations;
    {
        const Region whole = need(target.register_memory(memory.data(), large));
        const Region again = need(target.register_memory(memory.data(), large));
        const Region part = need(target.register_memory(&memory[5000], 70'000));
        EXPECT_EQ(strict::counts().registrations, before + nics);
        const Region with_other_rights =
            need(target.register_memory(memory.data(), large, {Rights::read}));
        EXPECT_EQ(strict::counts().registrations, before + (2 * nics));
    }
    EXPECT_EQ(strict::counts().registrations, before);
}

TEST_F(Strict, ALocalBufferIsRegisteredAtMostOnce) {
    if (!can_watch_pages()) GTEST_SKIP() << "userfaultfd is not allowed here, so nothing is kept";
    const Region region = need(target.allocate(large));
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large);
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), large)));
    const std::size_t before = strict::counts().ever_registered;
    for (std::size_t skip = 0; skip < 5; ++skip) {
        ASSERT_TRUE(ends(stream.put(remote, 0, &data[skip * 9000], 20'000)));
    }
    EXPECT_EQ(strict::counts().ever_registered, before);
}

// As a neighbour's heap is, when that frees a large block. No event tells this process.
TEST_F(Strict, SharedPagesThatWerePunchedOutAreRegisteredAnew) {
    const std::size_t bytes = 80 * os::page_size();
    const os::MemoryFile file("neighbour", bytes);
    const os::Mapping view = os::Mapping::of_file(file.fd(), 0, bytes);
    const Region region = need(target.allocate(bytes));
    const RemoteRegion remote = reach(region);
    for (std::size_t round = 0; round < 2; ++round) {
        ASSERT_TRUE(ends(stream.get(remote, 0, view.data(), bytes)));
        ASSERT_EQ(fallocate(file.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                            static_cast<off_t>(bytes)),
                  0);
    }
}

TEST_F(Strict, SharedPagesAreNotRegisteredAgainWhileTheyAreARegion) {
    const std::size_t bytes = 80 * os::page_size();
    const os::MemoryFile file("shared", bytes);
    const os::Mapping view = os::Mapping::of_file(file.fd(), 0, bytes);
    const Region region = need(target.allocate(bytes));
    const RemoteRegion remote = reach(region);
    const auto registrations_for_a_get = [&] {
        const std::size_t before = strict::counts().ever_registered;
        EXPECT_TRUE(ends(stream.get(remote, 0, view.data(), bytes)));
        return strict::counts().ever_registered - before;
    };
    ASSERT_GT(registrations_for_a_get(), 0);
    std::optional<Region> local = need(initiator.register_memory(view.data(), bytes));
    EXPECT_EQ(registrations_for_a_get(), 0);
    local.reset();
    EXPECT_GT(registrations_for_a_get(), 0);
}

// On verbs, the write cannot be read back.
TEST_F(Strict, APutFromAGpuToAWriteOnlyRegionHasArrivedWhenItEnds) {
    const Blob data = noise(large);
    const OnGpu source(initiator, 0, data, false);
    Blob memory(large);
    const Region region = need(target.register_memory(memory.data(), large, {Rights::write}));
    ASSERT_TRUE(ends(stream.put(reach(region), 0, source.data(), large)));
    EXPECT_TRUE(same(memory, data));
}

TEST_F(Strict, AnOrderlyRevocationRefusesNoTransfer) {
    const Blob data = noise(8 * large);
    const std::size_t before = strict::counts().refused;
    for (int round = 0; round < 5; ++round) {
        std::optional<Region> region = need(target.allocate(data.size()));
        const RemoteRegion remote = reach(*region);
        ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), large)));
        for (int i = 0; i < 20; ++i) stream.put(remote, 0, data.data(), data.size());
        region.reset();
        EXPECT_THAT(stream.flush(soon()).fault, testing::AnyOf(Fault::none, Fault::revoked));
    }
    EXPECT_EQ(strict::counts().refused, before);
}

TEST(Addresses, ADroppedPeerGivesThemBack) {
    const Engine caller = impatient_engine();
    const Engine owner = impatient_engine();
    const Region region = need(owner.allocate(large));
    const Blob data = noise(large);
    const Peer peer = need(caller.add_peer(owner.address()));
    ASSERT_EQ(strict::counts().addresses, 0);
    ASSERT_TRUE(
        ends(caller.new_stream().put(need(peer.unpack(region.key())), 0, data.data(), large)));
    EXPECT_GT(strict::counts().addresses, 0);
    peer.drop();
    for (const Deadline end = soon();
         strict::counts().addresses != 0 && std::chrono::steady_clock::now() < end;)
        std::this_thread::sleep_for(10ms);
    EXPECT_EQ(strict::counts().addresses, 0);
}

TEST_F(Strict, ABufferThatCannotBePinnedStillArrives) {
    const Region region = need(target.allocate(large));
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large);
    Blob back(large);
    strict::limit_pinning(0);
    stream.put(remote, 0, data.data(), large);
    stream.fence();
    stream.get(remote, 0, back.data(), large);
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(back, data));
}

TEST_F(Strict, CachedBuffersMakeWayForARegion) {
    const Region region = need(target.allocate(large));
    const Blob data = noise(large);
    ASSERT_TRUE(ends(stream.put(reach(region), 0, data.data(), large)));
    const bool pinned = can_watch_pages();
    strict::limit_pinning(strict::counts().pinned_bytes);
    EXPECT_EQ(initiator.allocate(large / 2).ok(), pinned);
}

TEST_F(Strict, SmallOperationsShareMessages) {
    constexpr std::size_t count = 20'000;
    const Region region = need(target.allocate(8));
    const RemoteRegion remote = reach(region);
    const std::size_t before = strict::counts().messages;
    for (std::size_t i = 0; i < count; ++i) stream.atomic64(remote, 0, AtomicOp::add, 1);
    std::uint64_t total = 0;
    stream.fence();
    stream.get(remote, 0, &total, sizeof total);
    ASSERT_TRUE(flushes(stream));
    EXPECT_EQ(total, count);
    EXPECT_LT(strict::counts().messages - before, count) << "each alone would take two";
}

TEST_F(Strict, EachPieceOfAListTakesItsOwnProtocol) {
    const Region region = need(target.allocate(large));
    const RemoteRegion remote = reach(region);
    Blob data = noise(large);
    constexpr std::size_t long_piece = 20'000;
    std::vector<Piece> list{{data.data(), 0, long_piece}};
    for (std::size_t at = long_piece; at < 2 * long_piece; at += 100)
        list.push_back({&data[at], at, 100});
    const std::size_t before = strict::counts().writes;
    ASSERT_TRUE(ends(stream.put(remote, list)));
    EXPECT_EQ(strict::counts().writes - before, 1);
    EXPECT_TRUE(same({region.data(), 2 * long_piece}, std::span(data).first(2 * long_piece)));
}

TEST_F(Strict, LargeTransfersUseBothNicsOutOfOrder) {
    const Region region = need(target.allocate(8 * large));
    const RemoteRegion remote = reach(region);
    EXPECT_THAT(need(remote.explain(large)).lanes, ElementsAre("nic0 -> nic0", "nic1 -> nic1"));
    const Blob data = noise(region.size());
    const strict::Counts before = strict::counts();
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), data.size())));
    EXPECT_TRUE(same(contents(region), data));
    const strict::Counts after = strict::counts();
    EXPECT_GT(after.transfers[0], before.transfers[0]);
    EXPECT_GT(after.transfers[1], before.transfers[1]);
    EXPECT_GT(after.overtaken, before.overtaken);
    EXPECT_GT(after.deferred, before.deferred) << "stripes are posted together";
}

// The CPU can touch the double's.
gpu::Memory on_gpu(int gpu, const Blob& data) {
    gpu::Memory memory = gpu::Gpu(gpu).allocate(data.size());
    std::ranges::copy(data, memory.get());
    return memory;
}

TEST_F(Strict, GpuMemoryGoesByRdmaThroughTheNearestNics) {
    setenv("HWLOC_XMLFILE", SOURCE_DIR "/tests/doubles/strict/topology.xml", 1);
    const Engine sender = need(Engine::open());
    const Engine receiver = need(Engine::open());
    unsetenv("HWLOC_XMLFILE");
    const Blob data = noise(large);
    const gpu::Memory on_gpu_0 = on_gpu(0, data);
    const gpu::Memory on_gpu_1 = on_gpu(1, Blob(large));
    const Region source =
        need(sender.register_memory(on_gpu_0.get(), large, {Rights::none, MemoryType::cuda, 0}));
    const Region sink = need(
        receiver.register_memory(on_gpu_1.get(), large, {Rights::read_write, MemoryType::cuda, 1}));
    const Key key = Key::unpack(sink.key());
    EXPECT_LT(key.rails.at(1).distance.latency_ns, key.rails.at(0).distance.latency_ns);

    const RemoteRegion remote = need(need(sender.add_peer(receiver.address())).unpack(sink.key()));
    EXPECT_EQ(remote.type(), MemoryType::cuda);
    EXPECT_EQ(need(remote.explain(small)).protocol, Protocol::software) << "from host memory";
    const Path path = need(remote.explain(large));
    EXPECT_EQ(path.protocol, Protocol::rdma);
    EXPECT_THAT(path.lanes, ElementsAre(testing::EndsWith("-> nic1")));

    const Stream sending = sender.new_stream();
    const std::size_t copies_before = gpu_double::copies();
    sending.put(remote, 0, on_gpu_0.get(), small);
    sending.put(remote, small, &on_gpu_0[small], large - small);
    ASSERT_TRUE(flushes(sending));
    EXPECT_TRUE(same({on_gpu_1.get(), large}, data));
    EXPECT_EQ(gpu_double::copies(), copies_before);
}

TEST_F(Strict, AListMayMixHostMemoryAndSeveralGpuRegions) {
    constexpr std::size_t part = 100;
    const gpu::Memory memory = on_gpu(0, noise(4 * part));
    const std::span local(memory.get(), 4 * part);
    const RegionOptions options{Rights::none, MemoryType::cuda};
    const Region first = need(initiator.register_memory(&local[part], part, options));
    const Region second = need(initiator.register_memory(&local[2 * part], part, options));
    const Region region = need(target.allocate(local.size()));
    const RemoteRegion remote = reach(region);
    std::vector<Piece> list{{local.data(), 0, part}, {&local[part], part, 2 * part}};
    EXPECT_TRUE(ends(stream.put(remote, list), Fault::invalid_argument));
    EXPECT_TRUE(same(contents(region), Blob(local.size())));

    list.resize(1);
    for (std::size_t at = part; at < local.size(); at += part)
        list.push_back({&local[at], at, part});
    const strict::Counts before = strict::counts();
    EXPECT_TRUE(ends(stream.put(remote, list)));
    EXPECT_TRUE(same(contents(region), local));
    const strict::Counts after = strict::counts();
    EXPECT_EQ(after.writes - before.writes, 2)
        << "the CPU must not touch those two, and packs the others";
}

TEST_F(Strict, AnEngineServesPeersWhileItPins) {
    const Region region = need(target.allocate(8));
    static std::function<void()> put;
    put = [&] { EXPECT_TRUE(ends(stream.put(reach(region), 0, "x", 1))); };
    strict::during_next_registration([] { put(); });
    EXPECT_TRUE(target.allocate(large).ok());
    EXPECT_EQ(*region.data(), std::byte{'x'});
}

TEST_F(Strict, ADmaBufNeedsNoAddress) {
    constexpr std::size_t offset = 64 << 10;
    const os::MemoryFile file("dma-buf", 1 << 20);
    const os::Mapping view = os::Mapping::of_file(file.fd(), 0, 1 << 20);
    const Region region =
        need(target.register_memory(nullptr, large, {.dma_buf = DmaBuf{file.fd(), offset}}));
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large);
    stream.put(remote, 0, data.data(), small);
    stream.put(remote, small, &data[small], large - small);
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(view.range().subspan(offset, large), data));
}

}  // namespace
}  // namespace farside
