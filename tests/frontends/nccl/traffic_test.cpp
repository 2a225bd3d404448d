// What NCCL does when all is well.

#include <deque>
#include <future>
#include <numeric>
#include <random>

#include "pipe.hpp"

namespace harness {
namespace {

using testing::ElementsAre;

class EachVersion : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, EachVersion, testing::Values(9, 10, 11, 12));

TEST_P(EachVersion, DescribesItsDevices) {
    const Net net(shared_plugins()[0], GetParam());
    EXPECT_EQ(net.name(), "Farside");
    ASSERT_GE(net.devices(), 1);
    const Properties device = net.properties(0);
    EXPECT_NE(device.name, "");
    EXPECT_EQ(device.pointers == host, std::getenv("EXPECT_GPUS") == nullptr);
    EXPECT_TRUE(device.forces_flush);
    EXPECT_GT(device.speed, 0);
    EXPECT_GE(device.most_connections, 4096);
    EXPECT_EQ(device.most_grouped, 8);
    EXPECT_EQ(device.offload, 0);
    EXPECT_THAT(device.members, ElementsAre(0));
    EXPECT_EQ(device.largest_send, 1 << 30);
    const int fused = net.fuse({0});
    EXPECT_EQ(fused, net.devices() - 1);
    EXPECT_EQ(net.properties(fused).name, device.name);
}

TEST_P(EachVersion, CarriesEverySize) {
    Pipe pipe(GetParam());
    for (const std::size_t bytes :
         {0UL, 1UL, small, 8191UL, 8192UL, 8193UL, 64'000UL, large, Pipe::room - 1000})
        EXPECT_TRUE(pipe.carries(bytes));
}

TEST_P(EachVersion, TagsPickTheBuffersOfAGroup) {
    Pipe pipe(GetParam());
    std::vector<Wanted> group;
    std::vector<int> sizes;
    for (int tag = 0; tag < 8; ++tag) {
        group.push_back(pipe.into(large + 8, group.size() * (large + 8), tag - 1));
        sizes.push_back(static_cast<int>(tag % 3 == 0 ? small : large) + tag);
    }
    void* const receiving = pipe.receive(group);
    for (const std::size_t i : {5U, 0U, 7U, 3U, 1U, 6U, 2U, 4U}) {
        EXPECT_FALSE(pipe.far.test(receiving));
        pipe.finish_send(pipe.send(pipe.from(static_cast<std::size_t>(sizes[i]), i, group[i].tag)));
    }
    ASSERT_EQ(pipe.finish_receive(receiving), sizes);
    for (std::size_t i = 0; i < 8; ++i) {
        const auto bytes = static_cast<std::size_t>(sizes[i]);
        EXPECT_TRUE(same(group[i].buffer.first(bytes), pipe.from(bytes, i).buffer));
    }
}

TEST_P(EachVersion, AnOptionalCompletionComesAndHostMemoryNeedsNoFlush) {
    Pipe pipe(GetParam());
    void* const receiving = pipe.far.receive(pipe.receiver, std::array{pipe.into(large)}, true);
    pipe.finish_send(pipe.send(pipe.from(large)));
    EXPECT_THAT(pipe.finish_receive(receiving), ElementsAre(large));
    EXPECT_EQ(pipe.far.flush(pipe.receiver, pipe.into(large)), nullptr);
}

TEST(Traffic, NeitherConnectNorAcceptWaitsAndAListenerTakesManyCalls) {
    const Net near(shared_plugins()[0], 12);
    const Net far(shared_plugins()[1], 12);
    Handle original{};
    void* const listener = far.listen(original);
    for (int call = 0; call < 3; ++call) {
        Handle handle = original;
        EXPECT_EQ(far.accept(listener), nullptr);
        for (int tries = 0; tries < 100; ++tries) ASSERT_EQ(near.connect(handle), nullptr);
        void* const receiver = retry([&] { return far.accept(listener); });
        near.close_sender(retry([&] { return near.connect(handle); }));
        far.close_receiver(receiver);
    }
    far.close_listener(listener);
}

TEST(Traffic, AProcessConnectsToItself) {
    Pipe pipe(12, {shared_plugins()[0], shared_plugins()[0]});
    EXPECT_TRUE(pipe.carries(small));
    EXPECT_TRUE(pipe.carries(large));
}

TEST(Traffic, TakesTheFullDepthBeforeAnyTest) {
    constexpr std::size_t bytes = 10'000;
    Pipe pipe;
    std::vector<void*> receives(32);
    std::vector<void*> sends(256);
    for (std::size_t i = 0; void*& request : receives) {
        std::array<Wanted, 8> group{};
        for (int tag = 0; Wanted & wanted : group) wanted = pipe.into(bytes, i++ * bytes, tag++);
        request = pipe.far.receive(pipe.receiver, group);
        ASSERT_NE(request, nullptr);
    }
    EXPECT_EQ(pipe.far.receive(pipe.receiver, std::array{pipe.into(1)}), nullptr);
    for (std::size_t i = 0; i < sends.size(); ++i)
        sends[i] = pipe.send(pipe.from(bytes, i * bytes, static_cast<int>(i % 8)));
    EXPECT_EQ(pipe.near.send(pipe.sender, pipe.from(1)), nullptr);
    for (void* const request : sends) pipe.finish_send(request);
    for (void* const request : receives) pipe.finish_receive(request);
    EXPECT_TRUE(same(pipe.into(256 * bytes).buffer, pipe.from(256 * bytes).buffer));
}

TEST(Traffic, OnlyAFewShortSendsGoAheadOfTheirReceives) {
    Pipe pipe;
    EXPECT_EQ(pipe.near.send(pipe.sender, pipe.from(large)), nullptr);
    for (std::size_t i = 0; i < 32; ++i) pipe.finish_send(pipe.send(pipe.from(small, i * small)));
    EXPECT_EQ(pipe.near.send(pipe.sender, pipe.from(small)), nullptr);
    for (std::size_t i = 0; i < 32; ++i)
        pipe.finish_receive(pipe.receive({pipe.into(small, i * small)}));
    EXPECT_TRUE(same(pipe.into(32 * small).buffer, pipe.from(32 * small).buffer));
    EXPECT_TRUE(pipe.carries(large));
}

// Each end runs ahead at times. Every message has a place of its own in the sink.
void run_random_traffic(Pipe& pipe, unsigned seed) {
    std::minstd_rand random(seed);
    std::vector<std::vector<Wanted>> groups;
    std::deque<Wanted> messages;
    std::size_t used = 0;
    while (used < Pipe::room - (8 * 40'000UL)) {
        std::vector<Wanted>& group = groups.emplace_back();
        for (int tag = 0, count = 1 + static_cast<int>(random() % 8); tag < count; ++tag) {
            const std::size_t bytes = random() % (random() % 4 == 0 ? 40'000 : 100);
            group.push_back(pipe.into(bytes, used, tag));
            messages.push_back(pipe.from(bytes, used, tag));
            used += bytes;
        }
        std::shuffle(messages.end() - std::ssize(group), messages.end(), random);
    }
    std::deque<void*> sends;
    std::deque<void*> receives;
    std::size_t posted = 0;
    const auto step_sender = [&] {
        if (void* const request =
                messages.empty() ? nullptr : pipe.near.send(pipe.sender, messages[0])) {
            sends.push_back(request);
            messages.pop_front();
        }
        if (!sends.empty() && pipe.near.test(sends[0])) sends.pop_front();
    };
    const auto step_receiver = [&] {
        if (void* const request = posted == groups.size() || random() % 2 == 0
                                      ? nullptr
                                      : pipe.far.receive(pipe.receiver, groups[posted])) {
            receives.push_back(request);
            ++posted;
        }
        if (!receives.empty() && pipe.far.test(receives[0])) receives.pop_front();
    };
    retry([&] {
        for (auto steps = random() % 40; steps-- > 0;) step_sender();
        for (auto steps = random() % 6; steps-- > 0;) step_receiver();
        return messages.empty() && sends.empty() && posted == groups.size() && receives.empty();
    });
    EXPECT_TRUE(same(pipe.into(used).buffer, pipe.from(used).buffer)) << "seed " << seed;
}

TEST(Traffic, RandomMessagesFindTheirBuffersOnSeveralThreads) {
    std::array<std::future<void>, 3> threads;
    for (unsigned seed = 1; std::future<void> & thread : threads) {
        thread = std::async(
            std::launch::async,
            [](unsigned own) {
                Pipe pipe;
                if (own == 1 && std::getenv("EXPECT_GPUS") != nullptr) pipe.make_memory(host, cuda);
                run_random_traffic(pipe, own);
            },
            seed++);
    }
    for (std::future<void>& thread : threads) thread.get();
}

}  // namespace
}  // namespace harness
