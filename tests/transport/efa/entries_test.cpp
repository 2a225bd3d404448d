// The entries that kernels write, beside those that libfabric's provider writes for the same
// operations.

#include <farside/nvshmem/efa_format.h>
#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "doubles/efa/rings.hpp"
#include "transport/ofi/efa_queue.hpp"
#include "transport/rails.hpp"

namespace farside {
namespace {

void expect_same(const efa::SendEntry& ours, const efa::SendEntry& theirs) {
    EXPECT_EQ(ours.kind, theirs.kind);
    EXPECT_EQ(ours.framing, theirs.framing);
    EXPECT_EQ(ours.queue_pair, theirs.queue_pair);
    EXPECT_EQ(ours.length, theirs.length);
    EXPECT_EQ(ours.immediate, theirs.immediate);
    EXPECT_EQ(ours.address_handle, theirs.address_handle);
    EXPECT_EQ(ours.hints, theirs.hints);
    EXPECT_EQ(ours.queue_key, theirs.queue_key);
    EXPECT_EQ(ours.unused, theirs.unused);
    for (std::size_t i = 0; i < ours.buffers.size(); ++i) {
        EXPECT_EQ(ours.buffers[i].bytes, theirs.buffers[i].bytes) << i;
        EXPECT_EQ(ours.buffers[i].key, theirs.buffers[i].key) << i;
        EXPECT_EQ(ours.buffers[i].address, theirs.buffers[i].address) << i;
    }
}

// For some laps of both rings. Every seventh operation has a wrong key.
TEST(KernelEntries, AreWhatTheProviderWrites) {
    const Rails rails = Rails::discover(Settings::read(environ));
    if (!rails.open.back()->info().lends_queues) GTEST_SKIP() << "only efa-direct lends its queues";
    auto& near = dynamic_cast<ofi::FabricDomain&>(**(rails.open.end() - 2));
    auto& far = dynamic_cast<ofi::FabricDomain&>(*rails.open.back());
    Blob here(4096);
    Blob there(4096);
    const auto local = near.register_memory(here, {}, true);
    const auto remote = far.register_memory(there, {}, true);
    ofi::EfaQueue queue(near, 8);
    ofi::EfaQueue target(far, 8);
    const auto [handle, pair, key] = queue.route_to(target.name());
    target.route_to(queue.name());
    const LentQueue::Rings& rings = queue.rings();
    ASSERT_EQ(rings.entry_count, 8);

    std::minstd_rand random(1);  // NOLINT(*-random-generator-seed): runs should be alike
    for (std::uint64_t number = 0; number < (2 * rings.completion_count) + 9 && !HasFailure();
         ++number) {
        SCOPED_TRACE(number);
        const bool fails = number % 7 == 6;
        kernel::Message message{};
        message.local = local->base + (random() % 2048);
        message.remote = remote->base + (random() % 2048);
        message.local_key = local->local_key;
        message.remote_key = static_cast<std::uint32_t>(remote->key + (fails ? 1000 : 0));
        message.route = {handle, pair, key};
        message.bytes = static_cast<std::uint32_t>(1 + (random() % 2048));
        message.writes = random() % 2 == 0;

        const auto* const word = reinterpret_cast<const std::uint32_t*>(
            &rings.completions[number % rings.completion_count * sizeof(efa::CompletionEntry)]);
        EXPECT_FALSE(kernel::efa::completion_in(*word, number, rings.completion_count).is_new);
        fi_context2 context{};
        auto* const buffer = reinterpret_cast<void*>(message.local);
        ASSERT_EQ(message.writes
                      ? fi_write(queue.port().ep(), buffer, message.bytes, local->descriptor, 0,
                                 message.remote, message.remote_key, &context)
                      : fi_read(queue.port().ep(), buffer, message.bytes, local->descriptor, 0,
                                message.remote, message.remote_key, &context),
                  0);
        const efa::SendEntry theirs = reinterpret_cast<const efa::SendEntry*>(
            rings.entries.data())[number % rings.entry_count];
        expect_same(std::bit_cast<efa::SendEntry>(
                        kernel::efa::entry_for(message, number, rings.entry_count)),
                    theirs);
        EXPECT_EQ(kernel::efa::doorbell_for(number + 1), *rings.doorbell);

        ofi::later::Padded<fi_cq_err_entry> report{};
        ssize_t result = -FI_EAGAIN;
        while (result == -FI_EAGAIN) result = fi_cq_read(queue.port().cq(), &report, 1);
        if (result == -FI_EAVAIL) fi_cq_readerr(queue.port().cq(), &report, 0);
        const kernel::Completion completion =
            kernel::efa::completion_in(*word, number, rings.completion_count);
        EXPECT_TRUE(completion.is_new);
        EXPECT_EQ(completion.entry, theirs.request);
        EXPECT_EQ(completion.status, fails ? report.prov_errno : 0);
        EXPECT_EQ(result == -FI_EAVAIL, fails);
    }
}

}  // namespace
}  // namespace farside
