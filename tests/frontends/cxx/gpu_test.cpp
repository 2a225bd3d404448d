// Regions in the memory of a GPU.

#include "on_gpu.hpp"

namespace farside {
namespace {

using GpuRegions = Pair;

TEST_F(GpuRegions, ACopyThatWaitsForAKernelMakesNobodyLookLost) {
    if (std::getenv("DOUBLE_WITH_GDRCOPY") != nullptr)
        GTEST_SKIP() << "then short copies do not wait";
    const Engine caller = impatient_engine();
    const Peer owner = need(caller.add_peer(target.address()));
    const Blob data = noise(large);
    const OnGpu far(target, 1, Blob(large));
    const OnGpu near(caller, 0, data);
    Blob memory(large);
    const Region on_host = need(target.register_memory(memory.data(), large));
    const RemoteRegion gpu = need(owner.unpack(far.region.key()));
    const RemoteRegion host = need(owner.unpack(on_host.key()));
    const RemoteRegion again = need(need(caller.add_peer(target.address())).unpack(on_host.key()));
    const Stream blocked = caller.new_stream();

    gpu_double::block_copies(true);
    std::uint64_t old = 1;
    blocked.atomic64(gpu, 0, AtomicOp::add, 1, &old);
    blocked.put(host, 0, near.data(), large);
    const Deadline end = std::chrono::steady_clock::now() + (impatience() * 3 / 2);
    Blob back(large);
    EXPECT_TRUE(is(blocked.flush(end), Fault::timed_out));
    EXPECT_TRUE(ends(caller.new_stream().get(again, 0, back.data(), large)))
        << "both engines go on";
    gpu_double::block_copies(false);
    EXPECT_TRUE(flushes(blocked));
    EXPECT_EQ(old, 0);
    EXPECT_TRUE(same(memory, data));
}

TEST_F(GpuRegions, DataMovesToFromAndBetweenGpus) {
    for (const std::size_t bytes : {small, 5 * large}) {
        const Blob data = noise(bytes);
        const OnGpu near(initiator, 0, data);
        const OnGpu back(initiator, 0, Blob(bytes));
        const OnGpu far(target, 1, Blob(bytes));
        const Region on_host = need(target.allocate(bytes));
        const RemoteRegion remote = reach(far.region);
        EXPECT_EQ(remote.type(), MemoryType::cuda);
        Blob got(bytes);
        stream.put(remote, 0, near.data(), bytes / 2);
        stream.put(remote, bytes / 2, &data[bytes / 2], bytes - (bytes / 2));
        stream.put(reach(on_host), 0, near.data(), bytes);
        stream.fence();
        stream.get(remote, 0, got.data(), bytes);
        stream.get(remote, 0, back.data(), bytes);
        ASSERT_TRUE(flushes(stream));
        EXPECT_TRUE(same(far.contents(), data));
        EXPECT_TRUE(same(contents(on_host), data));
        EXPECT_TRUE(same(got, data));
        EXPECT_TRUE(same(back.contents(), data));
    }
}

TEST_F(GpuRegions, TheOwnerAppliesAtomics) {
    const OnGpu far(target, 0, Blob(8));
    const RemoteRegion remote = reach(far.region);
    const std::size_t copies_before = gpu_double::copies();
    for (int i = 0; i < 100; ++i) stream.atomic64(remote, 0, AtomicOp::add, 3);
    ASSERT_TRUE(flushes(stream));
    std::uint64_t total = 0;
    std::memcpy(&total, far.contents().data(), sizeof total);
    EXPECT_EQ(total, 300);
    EXPECT_EQ(gpu_double::copies() == copies_before, std::getenv("DOUBLE_WITH_GDRCOPY") != nullptr);
}

TEST_F(GpuRegions, OtherMemoryIsRefused) {
    Blob on_host(small);
    const OnGpu first(target, 0, on_host);
    for (const auto& [start, bytes, gpu] : {std::tuple(on_host.data(), small, 0),
                                            {first.data(), small + 1, 0},
                                            {first.data(), small, 1}}) {
        EXPECT_TRUE(
            is(target.register_memory(start, bytes, {Rights::read, MemoryType::cuda, gpu}).status(),
               Fault::invalid_argument, "are not all on GPU"));
    }
}

}  // namespace
}  // namespace farside
