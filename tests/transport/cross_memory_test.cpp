#include "transport/shm/cross_memory.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

namespace farside::shm {
namespace {

// The holder knows nothing of the closing, as if it had been stopped just before its call.
TEST(CrossMemory, NoCopyPassesAClosedGate) {
    using enum CrossMemory::Outcome;
    Gate gate;
    CrossMemory self(::getpid());
    Blob near(100, std::byte{1});
    Blob far(100);
    const auto copy = [&](bool write) {
        CrossMemory::Copy halves(write, gate.key(), 2);
        halves.add(os::Bytes(near).last(50), os::start_of(far) + 50);
        halves.add(os::Bytes(near).first(50), os::start_of(far));
        return self.copy(halves);
    };
    if (copy(true) == forbidden) GTEST_SKIP() << "it needs process_vm_writev";
    EXPECT_EQ(far, near);
    EXPECT_EQ(copy(false), done);

    EXPECT_TRUE(gate.try_close());
    near.assign(100, std::byte{2});
    EXPECT_EQ(copy(true), shut_out);
    EXPECT_EQ(copy(false), shut_out);
    EXPECT_EQ(far, Blob(100, std::byte{1}));
    EXPECT_EQ(near, Blob(100, std::byte{2}));
    EXPECT_TRUE(gate.try_close()) << "a write that was refused has left its turnstile";
}

TEST(SharedGate, ClosingWaitsForACopyThatIsUnderWay) {
    Gate gate;
    const SharedGate holder(gate.share());
    ASSERT_TRUE(holder.try_enter());
    EXPECT_FALSE(gate.try_close());
    EXPECT_FALSE(holder.try_enter());
    holder.leave();
    EXPECT_TRUE(gate.try_close());
}

}  // namespace
}  // namespace farside::shm
