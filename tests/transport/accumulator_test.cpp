#include "transport/shm/accumulator.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>

#include "base/error.hpp"

namespace farside::shm {
namespace {

TEST(Accumulator, GivesUpOnALockThatIsNeverReleased) {
    const auto locks = std::make_unique<ZoneLocks>();
    locks->patience = std::chrono::milliseconds(2);
    double sum = 0;
    const double two = 2;
    Factor factor{Factor::Type::real_double};
    std::memcpy(factor.value.data(), &two, sizeof two);
    auto* const memory = reinterpret_cast<std::byte*>(&sum);
    const auto add_with = [&](Accumulator& accumulator) {
        accumulator.add(0, reinterpret_cast<const std::byte*>(&two), sizeof two, factor);
    };

    Accumulator second(memory, *locks);
    {
        Accumulator first(memory, *locks);
        add_with(first);
        EXPECT_THAT([&] { add_with(second); },
                    testing::ThrowsMessage<Error>(testing::HasSubstr("killed or stopped")));
        EXPECT_EQ(sum, 4);
    }
    add_with(second);
    EXPECT_EQ(sum, 8);
}

}  // namespace
}  // namespace farside::shm
