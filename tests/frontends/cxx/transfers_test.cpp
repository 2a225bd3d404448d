// Moving data, and the order in which it arrives.

#include <array>
#include <atomic>
#include <thread>

#include "pair.hpp"

namespace farside {
namespace {

template <typename Word>
std::atomic_ref<Word> word_in(const Region& region, std::size_t offset = 0) {
    return std::atomic_ref(*reinterpret_cast<Word*>(region.data() + offset));
}

TEST_P(Contract, PutsAndGetsTouchExactlyTheirBytes) {
    constexpr std::size_t largest = (2 << 20) + 5;
    const Region region = make_region(largest + 64);
    const RemoteRegion remote = reach(region);
    Blob expected(region.size());
    for (const std::size_t bytes :
         {0UL, 1UL, 8UL, 958UL, 959UL, 3958UL, 3959UL, 8150UL, 8151UL, large, largest}) {
        const Blob data = noise(bytes, bytes);
        const std::size_t offset = 1 + (bytes % 61);
        ASSERT_TRUE(ends(stream.put(remote, offset, data.data(), bytes))) << bytes;
        std::ranges::copy(data, &expected[offset]);
        ASSERT_TRUE(same(contents(region), expected)) << bytes;

        Blob back(bytes + 2);
        ASSERT_TRUE(ends(stream.get(remote, offset, &back[1], bytes))) << bytes;
        ASSERT_TRUE(same(std::span(back).subspan(1, bytes), data)) << bytes;
        EXPECT_EQ(back.front() | back.back(), std::byte{0});
    }
}

// A long batch gives its buffer back, and the next operation gets what is left of it.
TEST_P(Contract, AnEmptyPutMayFollowALongBatch) {
    const Blob data = noise(400);
    const Region region = make_region(data.size());
    const RemoteRegion remote = reach(region);
    for (const std::size_t bytes : {data.size(), 0UL, data.size(), 0UL})
        ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), bytes)));
    EXPECT_TRUE(same(contents(region), data));
}

TEST_P(Contract, TheStackAndConstantsServeAsBuffers) {
    static constexpr auto constant = [] {
        std::array<std::byte, 40'000> bytes{};
        for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % 251);
        return bytes;
    }();
    const Region region = make_region(constant.size());
    const RemoteRegion remote = reach(region);
    std::array<std::byte, constant.size()> on_stack{};
    stream.put(remote, 0, constant.data(), constant.size());
    stream.fence();
    stream.get(remote, 0, on_stack.data(), on_stack.size());
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(on_stack, constant));
}

TEST_P(Contract, StridesMayBeNegative) {
    for (const auto& [blocks, block] : {std::pair{3000L, 8L}, {5L, 20'000L}}) {
        const auto size = [](long value) { return static_cast<std::size_t>(value); };
        const long stride = block + 16;
        const Region region = make_region(size(blocks * stride));
        const RemoteRegion remote = reach(region);
        const Blob data = noise(size(blocks * block));
        const std::size_t last = size((blocks - 1) * stride);
        ASSERT_TRUE(ends(
            stream.put(remote, last, data.data(), {size(blocks), size(block), -stride, block})));
        Blob expected(region.size());
        for (long i = 0; i < blocks; ++i) {
            std::copy_n(&data[size(i * block)], block, &expected[last - size(i * stride)]);
        }
        EXPECT_TRUE(same(contents(region), expected));

        Blob back(data.size());
        ASSERT_TRUE(ends(
            stream.get(remote, last, back.data(), {size(blocks), size(block), block, -stride})));
        EXPECT_TRUE(same(back, data));
    }
}

TEST_P(Contract, ListsMixSizes) {
    for (const std::size_t longest : {100UL, 70'000UL}) {
        std::minstd_rand random(7);
        const Region region = make_region(20 * longest);
        const RemoteRegion remote = reach(region);
        Blob data = noise(region.size());
        Blob back(data.size());
        Blob expected(data.size());
        Blob expected_back(data.size());
        std::vector<Piece> out{{nullptr, region.size(), 0}};
        std::vector<Piece> in;
        for (std::size_t i = 0; i < 20; ++i) {
            const std::size_t bytes = i % 5 == 0 ? i : random() % longest;
            const std::size_t offset = i * 7 % 20 * longest;
            out.push_back({&data[i * longest], offset, bytes});
            in.push_back({&back[i * longest], offset, bytes});
            std::copy_n(&data[i * longest], bytes, &expected[offset]);
            std::copy_n(&data[i * longest], bytes, &expected_back[i * longest]);
        }
        ASSERT_TRUE(ends(stream.put(remote, out)));
        EXPECT_TRUE(same(contents(region), expected));
        ASSERT_TRUE(ends(stream.get(remote, in)));
        EXPECT_TRUE(same(back, expected_back));
        EXPECT_TRUE(ends(stream.put(remote, {})));
    }
}

TEST_P(Contract, EveryAtomicOnBothWidths) {
    struct Step {
        AtomicOp op;
        std::uint32_t operand, expected, old, after;
    };
    using enum AtomicOp;
    const Region region = make_region(24);
    const RemoteRegion remote = reach(region);
    for (const Step step : {Step{store, 12, 0, 0, 12},
                            {load, 0, 0, 12, 12},
                            {add, 3, 0, 12, 15},
                            {bit_and, 6, 0, 15, 6},
                            {bit_or, 3, 0, 6, 7},
                            {bit_xor, 5, 0, 7, 2},
                            {compare_swap, 9, 1, 2, 2},
                            {compare_swap, 9, 2, 2, 9},
                            {swap, 4, 0, 9, 4}}) {
        const auto high = [](std::uint32_t value) { return std::uint64_t{value} << 40; };
        std::array<std::uint32_t, 2> narrow{99, 99};
        std::uint64_t wide = 99;
        stream.atomic32(remote, 4, step.op, step.operand, narrow.data(), step.expected);
        stream.atomic64(remote, 16, step.op, high(step.operand), &wide, high(step.expected));
        ASSERT_TRUE(flushes(stream));
        EXPECT_THAT(narrow, testing::ElementsAre(step.old, 99));
        EXPECT_EQ(wide, high(step.old));
        EXPECT_EQ(word_in<std::uint32_t>(region, 4), step.after);
        EXPECT_EQ(word_in<std::uint64_t>(region, 16), high(step.after));
        EXPECT_EQ(word_in<std::uint64_t>(region, 8), 0);
    }
}

TEST_P(Contract, AtomicsFromThreadsAndTheTargetsCpuAllCount) {
    constexpr std::uint64_t each = 1500;
    const Region region = make_region(8);
    const RemoteRegion remote = reach(region);
    const auto add_remotely = [&](const Stream& on) {
        for (std::uint64_t i = 0; i < each; ++i) on.atomic64(remote, 0, AtomicOp::add, 1);
        EXPECT_TRUE(flushes(on));
    };
    std::uint64_t added_locally = 0;
    {
        const std::jthread owner([&](const std::stop_token& stop) {
            for (; !stop.stop_requested(); ++added_locally, std::this_thread::yield())
                ++word_in<std::uint64_t>(region);
        });
        const std::jthread sharing(add_remotely, stream);
        const std::jthread apart(add_remotely, initiator.new_stream());
        add_remotely(stream);
    }
    EXPECT_EQ(word_in<std::uint64_t>(region), (3 * each) + added_locally);
}

TEST_P(Contract, ASignalComesAfterItsData) {
    const Region region = make_region(large);
    const Region flag =
        need(target.allocate(8));  // on this host it is mapped, so it could overtake
    const RemoteRegion remote = reach(region);
    const RemoteRegion signal = reach(flag);
    // Either engine may write it, and ThreadSanitizer takes their mappings for different memory.
    const std::atomic_ref alias(*reinterpret_cast<std::uint64_t*>(
        signal.pointer() != nullptr ? signal.pointer() : flag.data()));
    for (std::uint64_t round = 1; round <= 12; ++round) {
        const Blob data = noise(round % 3 == 0 ? small : large, round);
        const Completion sent = stream.put_signal(remote, 0, data.data(), data.size(), signal, 0,
                                                  round % 2 == 0 ? AtomicOp::add : AtomicOp::store,
                                                  round % 2 == 0 ? 1 : round);
        // With no call on either engine.
        for (const Deadline deadline = soon();
             word_in<std::uint64_t>(flag) != round || alias != round; std::this_thread::yield()) {
            ASSERT_LT(std::chrono::steady_clock::now(), deadline);
        }
        EXPECT_TRUE(same({region.data(), data.size()}, data)) << round;
        ASSERT_TRUE(ends(sent));
        EXPECT_TRUE(sent.test());
    }
}

TEST_P(Contract, AFenceOrdersLargeAndSmallOperations) {
    const Region region = make_region(large);
    const RemoteRegion remote = reach(region);
    const Blob first = noise(large, 1);
    const Blob second = noise(large, 2);
    const Blob patch = noise(small, 3);
    Blob expected = second;
    std::ranges::copy(patch, &expected[large - small]);
    for (int round = 0; round < 6; ++round) {
        Blob back(large);
        stream.put(remote, 0, first.data(), large);
        stream.put(remote, 0, patch.data(), small);
        stream.fence();
        stream.put(remote, 0, second.data(), large);
        stream.fence();
        stream.put(remote, large - small, patch.data(), small);
        stream.fence();
        stream.get(remote, 0, back.data(), large);
        ASSERT_TRUE(flushes(stream));
        ASSERT_TRUE(same(back, expected));
    }
}

TEST_P(Contract, MoreOperationsThanAnyQueueHolds) {
    constexpr std::size_t count = 3000;
    constexpr std::size_t page = 9000;
    const Region region = make_region((count * 8) + (100 * page));
    const RemoteRegion remote = reach(region);
    const Blob data = noise(region.size());
    for (std::size_t i = 0; i < count; ++i) stream.put(remote, i * 8, &data[i * 8], 8);
    for (std::size_t at = count * 8; at < data.size(); at += page)
        stream.put(remote, at, &data[at], page);
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(contents(region), data));
}

TEST_P(Contract, ABatchLeavesThoughTheProgramNeverCallsAgain) {
    const Region region = make_region(8);
    const RemoteRegion remote = reach(region);
    for (int i = 0; i < 100; ++i) stream.atomic64(remote, 0, AtomicOp::add, 1);
    for (const Deadline deadline = soon(); word_in<std::uint64_t>(region) != 100;
         std::this_thread::yield()) {
        ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    }
    EXPECT_TRUE(flushes(stream));
}

TEST_P(Contract, ExplainsItsPaths) {
    const Region region = make_region(large);
    const RemoteRegion remote = reach(region);
    const Blob data = noise(large);
    ASSERT_TRUE(ends(stream.put(remote, 0, data.data(), large)));
    const bool mapped = allocated() && !on_network();
    const Path path = need(remote.explain(large));
    EXPECT_EQ(path.protocol, mapped ? Protocol::direct : expected_for_large());
    EXPECT_THAT(path.lanes, testing::AllOf(testing::Not(testing::IsEmpty()),
                                           testing::Each(testing::HasSubstr(" -> "))));
    EXPECT_EQ(need(remote.explain(small)).protocol,
              path.protocol == Protocol::rdma ? Protocol::software : path.protocol);
    ASSERT_EQ(remote.pointer() != nullptr, mapped);
    EXPECT_TRUE(!mapped || same({remote.pointer(), large}, data));
}

TEST_F(Pair, AnEngineIsItsOwnPeerToo) {
    Blob memory(large);
    const Region region = need(initiator.register_memory(memory.data(), large));
    const RemoteRegion remote =
        need(need(initiator.add_peer(initiator.address())).unpack(region.key()));
    const Blob data = noise(large);
    stream.put(remote, small, &data[small], large - small);
    stream.put(remote, 0, data.data(), small);
    ASSERT_TRUE(flushes(stream));
    EXPECT_TRUE(same(memory, data));
}

}  // namespace
}  // namespace farside
