// A host like a p5 instance: 8 GPUs, with 4 NICs beside each.

#include "fixture.hpp"

namespace {

// Rating all 1,024 pairs of rails takes such a block, and nothing else that a put does.
std::atomic<std::size_t> large_allocations = 0;

}  // namespace

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang_analyzer__)
// NOLINTBEGIN(*-no-malloc, *-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
    if (bytes >= 16 << 10) ++large_allocations;
    void* const block = std::malloc(bytes);
    return block != nullptr ? block : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
    std::free(block);
}
// NOLINTEND(*-no-malloc, *-inconsistent-declaration-parameter-name)
#endif

namespace farside {
namespace {

using testing::ElementsAreArray;
using Nics = std::vector<std::size_t>;

constexpr std::size_t page = 32 << 10;

Nics nics_of(std::size_t gpu) {
    Nics nics(efa::nics_per_gpu);
    std::iota(nics.begin(), nics.end(), gpu * efa::nics_per_gpu);
    return nics;
}

// Those whose count rose meanwhile.
Nics nics_with_more(efa::Counts::ByNic efa::Counts::* count, const std::function<void()>& body) {
    const efa::Counts before = efa::counts();
    body();
    const efa::Counts after = efa::counts();
    Nics nics;
    for (std::size_t nic = 0; nic < efa::most_nics; ++nic) {
        if ((after.*count).at(nic) > (before.*count).at(nic)) nics.push_back(nic);
    }
    return nics;
}

using P5 = OnEfa;

TEST_F(P5, ASecondPassOverTheSamePagesRegistersNothing) {
    constexpr std::size_t pages = 200;
    const Blob data = noise(pages * page);
    const Region region = need(target.allocate(data.size()));
    const RemoteRegion remote = reach(region);
    ASSERT_EQ(need(remote.explain(large)).lanes.size(), efa::nics_per_gpu);
    const auto pass = [&] {
        const std::size_t before = registrations();
        for (std::size_t at = 0; at < data.size(); at += page)
            stream.put(remote, at, &data[at], page);
        EXPECT_TRUE(flushes(stream));
        return registrations() - before;
    };
    EXPECT_LE(pass(), (pages + 10) * efa::nics_per_gpu) << "with a few of the rails' own";
    EXPECT_TRUE(same(contents(region), data));
    EXPECT_EQ(pass(), 0);
}

// So each NIC's limit on pages is spent on its own GPU.
TEST_F(P5, AGpusMemoryIsRegisteredOnItsOwnNics) {
    const Engine fresh = need(Engine::open());
    for (std::size_t gpu = 0; gpu < efa::gpus; ++gpu) {
        const auto add = [&] { const OnGpu memory(fresh, static_cast<int>(gpu), Blob(large)); };
        EXPECT_THAT(nics_with_more(&efa::Counts::registrations, add),
                    ElementsAreArray(nics_of(gpu)));
    }
}

TEST_F(P5, EachGpusTrafficKeepsToItsOwnNics) {
    const Blob data = noise(8 * large);
    for (const std::size_t gpu : {0U, 3U, 7U}) {
        const Engine near = need(Engine::open());
        const Engine far = need(Engine::open());
        const OnGpu source(near, static_cast<int>(gpu), data);
        const OnGpu sink(far, static_cast<int>(gpu), Blob(data.size()));
        const RemoteRegion remote =
            need(need(near.add_peer(far.address())).unpack(sink.region.key()));
        const Stream own = near.new_stream(source.region);
        const auto add = [&] { ASSERT_TRUE(ends(own.atomic64(remote, 0, AtomicOp::add, 1))); };
        const auto put = [&] {
            for (int i = 0; i < 4; ++i)
                ASSERT_TRUE(ends(own.put(remote, 0, source.data(), data.size())));
        };
        EXPECT_THAT(nics_with_more(&efa::Counts::sends, add), testing::IsSubsetOf(nics_of(gpu)));
        EXPECT_THAT(nics_with_more(&efa::Counts::transfers, put), ElementsAreArray(nics_of(gpu)));
        EXPECT_TRUE(same(sink.contents(), data));
    }
}

TEST_F(P5, RoutesAreFoundOnce) {
    const OnGpu source(initiator, 2, noise(page));
    const OnGpu sink(target, 2, Blob(8 + page));
    const RemoteRegion remote = reach(sink.region);
    const Stream own = initiator.new_stream(source.region);
    const auto put_many = [&] {
        const std::size_t before = large_allocations;
        for (int i = 0; i < 100; ++i) {
            EXPECT_TRUE(
                ends(own.put_signal(remote, 8, source.data(), page, remote, 0, AtomicOp::add, 1)));
        }
        return large_allocations - before;
    };
    if (put_many() == 0) GTEST_SKIP() << "a sanitizer has its own operator new";
    EXPECT_LT(put_many(), 10);
}

TEST_F(P5, LosingANicInMidTransferLosesNoByte) {
    for (const efa::Cut how : {efa::Cut::errors, efa::Cut::silence}) {
        const Engine near = impatient_engine();
        const Engine far = impatient_engine();
        const Blob data = noise(16 << 20);
        const OnGpu source(near, 5, data);
        const OnGpu sink(far, 5, Blob(data.size()));
        const RemoteRegion remote =
            need(need(near.add_peer(far.address())).unpack(sink.region.key()));
        const std::size_t nic = nics_of(5)[1];
        const auto transfers = [&] { return efa::counts().transfers.at(nic); };
        const std::size_t before = transfers();
        control([](efa::Controls& device) { device.nics.fill({.megabits = 100}); });
        testing::internal::CaptureStderr();
        const Completion put = near.new_stream().put(remote, 0, source.data(), data.size());
        EXPECT_TRUE(comes_true([&] { return transfers() > before; }));
        control([&](efa::Controls& device) { device.nics.at(nic).cut = how; });
        EXPECT_FALSE(put.test());
        EXPECT_TRUE(ends(put));
        EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("efa21"));
        EXPECT_TRUE(same(sink.contents(), data));
        control([](efa::Controls& device) { device.nics.fill({}); });
    }
}

}  // namespace
}  // namespace farside
