// GPUs and RDMA rails, on the strict provider. Host memory stands in for the GPUs'.

#include <numeric>

#include "doubles/cuda/driver.hpp"
#include "doubles/strict/control.hpp"
#include "os/memory/mapping.hpp"
#include "os/memory/memory_file.hpp"
#include "ranks.hpp"

namespace harness {
namespace {

using testing::ElementsAre;

std::array<void*, 2> plugins_with_two_gpus() {
    const Environment topology{{"HWLOC_XMLFILE", SOURCE_DIR "/tests/doubles/strict/topology.xml"}};
    static const std::array both{start_plugin(topology), start_plugin(topology)};
    return both;
}

// Which NICs made transfers meanwhile.
std::array<bool, 2> nics_used_by(const std::function<void()>& body) {
    const strict::Counts before = strict::counts();
    body();
    const strict::Counts after = strict::counts();
    return {after.transfers[0] > before.transfers[0], after.transfers[1] > before.transfers[1]};
}

void carry_many(Pipe& pipe) {
    for (int i = 0; i < 10; ++i) ASSERT_TRUE(pipe.carries(4 * large));
}

TEST(Strict, EachGpuHasADeviceAndFusedOnesStripe) {
    const std::array<void*, 2> plugins = plugins_with_two_gpus();
    {
        const Net near(plugins[0], 12);
        const Net far(plugins[1], 12);
        ASSERT_EQ(near.devices(), 2);
        EXPECT_EQ(near.properties(1).name, "farside-nic1");
        EXPECT_EQ(near.properties(1).pointers, host | cuda | dma_buf);
        EXPECT_NE(near.properties(0).guid, near.properties(1).guid);
        Pipe second(12, plugins, {1, 1});
        EXPECT_THAT(nics_used_by([&] { carry_many(second); }), ElementsAre(false, true));

        ASSERT_EQ(near.fuse({0, 1}), 2);
        ASSERT_EQ(far.fuse({0, 1}), 2);
        const Properties fused = near.properties(2);
        EXPECT_EQ(fused.name, "farside-nic0+nic1");
        EXPECT_EQ(fused.speed, 2 * near.properties(0).speed);
        EXPECT_THAT(fused.members, ElementsAre(0, 1));
        Pipe both(12, plugins, {2, 2});
        EXPECT_THAT(nics_used_by([&] { carry_many(both); }), ElementsAre(true, true));
    }
    EXPECT_EQ(Net(plugins[0], 12).devices(), 2) << "NCCL would take the third for physical";
}

TEST(Strict, TheOneSidedPluginRefusesGpusWithoutGdrcopy) {
    EXPECT_TRUE(fails([] { Rank(plugins_with_two_gpus()[0], 14); }, system_error, "need GDRCopy"));
}

TEST(OneSidedOnGpus, NothingWaitsForCuda) {
    Ranks ranks({shared_plugins()[0], shared_plugins()[1]});
    ASSERT_EQ(ranks.pointer, cuda);
    const gpu_double::BlockingCall waiting_for_kernels;
    ranks.check_signals(2);
}

TEST(Strict, ANicThatNeedsCudasHelpTakesOnlyHostMemory) {
    EXPECT_EQ(Net(start_plugin({{"STRICT_NEEDS_CUDA_CALLS", "1"}}), 12).properties(0).pointers,
              host);
}

TEST(Strict, OnlyNicsTouchAGpusMemory) {
    Pipe pipe(12, plugins_with_two_gpus());
    for (const auto& [from, to] : {std::pair(cuda, cuda), {host, cuda}, {cuda, host}}) {
        pipe.make_memory(from, to);
        for (const std::size_t bytes : {small, large})
            EXPECT_TRUE(nics_used_by([&] { EXPECT_TRUE(pipe.carries(bytes)); })[0]);
    }
    pipe.make_memory(host, cuda);
    const auto send_early = [&] {
        pipe.finish_send(pipe.send(pipe.from(small)));
        pipe.finish_receive(pipe.receive({pipe.into(small)}));
    };
    EXPECT_TRUE(nics_used_by(send_early)[0]);
    EXPECT_TRUE(same(pipe.into(small).buffer, pipe.from(small).buffer));
}

TEST(Strict, AFlushReadsThroughEachNic) {
    Pipe pipe;
    pipe.make_memory(cuda, cuda);
    ASSERT_TRUE(pipe.carries(large));
    const auto flush = [&] {
        pipe.finish_receive(pipe.far.flush(pipe.receiver, pipe.into(large)));
    };
    EXPECT_THAT(nics_used_by(flush), ElementsAre(true, true));
    EXPECT_EQ(pipe.far.flush(pipe.receiver, pipe.into(0)), nullptr);
}

TEST(Strict, AFlushAlsoReadsThroughAnotherDevicesNicIfThatWasUsed) {
    const Environment topology{{"HWLOC_XMLFILE", SOURCE_DIR "/tests/doubles/strict/topology.xml"}};
    const std::array plugins{start_plugin(topology), start_plugin(topology)};
    Pipe first(12, plugins, {0, 0});
    first.make_memory(cuda, cuda);
    const auto flush = [&] {
        first.finish_receive(first.far.flush(first.receiver, first.into(large)));
    };
    ASSERT_TRUE(first.carries(large));
    EXPECT_THAT(nics_used_by(flush), ElementsAre(true, false));
    ASSERT_TRUE(Pipe(12, plugins, {1, 1}).carries(large));
    EXPECT_THAT(nics_used_by(flush), ElementsAre(true, true));
}

TEST(Strict, AGpuGetsWhatASenderSentBeforeItClosed) {
    Pipe pipe;
    pipe.make_memory(host, cuda);
    pipe.finish_send(pipe.send(pipe.from(small)));
    pipe.near.close_sender(std::exchange(pipe.sender, nullptr));
    pipe.finish_receive(pipe.receive({pipe.into(small)}));
    pipe.finish_receive(pipe.far.flush(pipe.receiver, pipe.into(small)));
    EXPECT_TRUE(same(pipe.into(small).buffer, pipe.from(small).buffer));
}

TEST(Strict, AGpusBufferIsPinnedOnceHoweverOftenItIsRegistered) {
    Pipe pipe;
    pipe.make_memory(cuda, cuda);
    const std::size_t before = strict::counts().ever_registered;
    pipe.far.remove_memory(pipe.receiver, pipe.far.add_memory(pipe.receiver, pipe.sink, cuda));
    EXPECT_EQ(strict::counts().ever_registered, before);
    EXPECT_TRUE(pipe.carries(large));
}

// The address is only a name, as a GPU's is.
TEST(Strict, ADmaBufIsWrittenThroughItsDescriptor) {
    constexpr std::size_t offset = 64 << 10;
    const farside::os::MemoryFile file("dma-buf", 1 << 20);
    const auto view = farside::os::Mapping::of_file(file.fd(), 0, 1 << 20);
    Pipe pipe;
    const Bytes name = pipe.into(large).buffer;
    void* const memory = pipe.far.add_dma_buf(pipe.receiver, name, offset, file.fd());
    void* const receiving = pipe.receive({{name.subspan(8), memory}});
    pipe.finish_send(pipe.send(pipe.from(large - 8)));
    pipe.finish_receive(receiving);
    EXPECT_TRUE(same(view.range().subspan(offset + 8, large - 8), pipe.from(large - 8).buffer));
    EXPECT_TRUE(same(name, Blob(large)));
}

TEST(Strict, ARegistrationThatFailsLeavesNothingBehind) {
    Pipe pipe;
    Blob other(large);
    const std::size_t before = strict::counts().registrations;
    strict::fail_registration(2);
    EXPECT_THROW(pipe.far.add_memory(pipe.receiver, other, cuda), Failure);
    EXPECT_EQ(strict::counts().registrations, before);
    EXPECT_TRUE(pipe.carries(large));
}

TEST(Strict, TrafficLeavesADeviceWhoseRailIsCut) {
    Environment settings = impatient();
    settings.emplace("HWLOC_XMLFILE", SOURCE_DIR "/tests/doubles/strict/topology.xml");
    for (const strict::Cut how : {strict::Cut::errors, strict::Cut::silence}) {
        Pipe pipe(12, {start_plugin(settings), start_plugin(settings)});
        pipe.make_memory(cuda, cuda);
        ASSERT_TRUE(pipe.carries(large));
        take_log();
        void* const receiving = pipe.receive({pipe.into(Pipe::room)});
        void* const sending = pipe.send(pipe.from(Pipe::room));
        strict::cut(0, how);
        EXPECT_NO_THROW({
            pipe.finish_send(sending);
            pipe.finish_receive(receiving);
            EXPECT_TRUE(same(pipe.sink, pipe.source));
            pipe.finish_receive(pipe.far.flush(pipe.receiver, pipe.into(Pipe::room)));
            carry_many(pipe);
        }) << testing::PrintToString(take_log());
        strict::cut(0, strict::Cut::none);
        EXPECT_THAT(take_log(), testing::Contains(testing::ContainsRegex("^WARN .*nic0 -> nic0")));
    }
}

}  // namespace
}  // namespace harness
