#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/poison.hpp"
#include "job/health/activity.hpp"
#include "os/cpu_counters.hpp"
#include "os/memory/mapping.hpp"
#include "rma/wire/buffer.hpp"
#include "transport/address.hpp"

namespace farside {
namespace {

TEST(Activities, LikePesAreGrouped) {
    using State = job::Activity::State;
    const std::vector<job::Activity> all{{0, State::waiting, "barrier", 31},
                                         {1, State::waiting, "barrier", 30},
                                         {2, State::outside, ""},
                                         {3, State::waiting, "barrier", 31},
                                         {4, State::waiting, "lock", 2},
                                         {5, State::waiting, "lock", 9},
                                         {6, State::polling, "test"},
                                         {7, State::unknown, ""}};
    EXPECT_THAT(job::summarise(all),
                testing::ElementsAre("PEs 0-1, 3: barrier, 31 s", "PE 2: outside the library",
                                     "PEs 4-5: lock, 2-9 s", "PE 6: polling with test",
                                     "PE 7: no answer from that host"));
}

TEST(Buffers, ArePoisonedOnlyUnderCheck) {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "AddressSanitizer takes freed buffers for itself";
#endif
    for (const bool checking : {true, false}) {
        poisoning = checking;
        std::vector<rma::Buffer> buffers(100);  // so that no other is spare
        for (rma::Buffer& buffer : buffers) buffer = rma::Buffer(largest_batch);
        buffers[0].data()[100] = std::byte{1};
        buffers[0] = {};
        EXPECT_EQ(rma::Buffer(largest_batch).data()[100], checking ? poison_byte : std::byte{1});
    }
}

// The kernel's own events stand in for the processor's, which most virtual machines lack.
TEST(Counters, CountWhatTheThreadDoes) {
    os::CpuCounters counters(PERF_TYPE_SOFTWARE,
                             {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_ALIGNMENT_FAULTS});
    const os::CpuCounters::Pair none{UINT64_MAX, UINT64_MAX};
    const os::CpuCounters::Pair before = counters.read().value_or(none);
    if (before == none) GTEST_SKIP() << "this machine does not allow perf_event_open";
    const os::Mapping fresh = os::Mapping::try_allocate(20 * os::page_size());
    std::ranges::fill(fresh.range(), std::byte{1});
    const os::CpuCounters::Pair after = counters.read().value_or(before);
    EXPECT_GE(after[0] - before[0], 1);
    EXPECT_EQ(after[1], before[1]);
}

}  // namespace
}  // namespace farside
