#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "pipe.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
TEST(Traffic, AllocatesNothing) { GTEST_SKIP() << "a sanitizer has its own operator new"; }
#else

namespace {

std::atomic<bool> counting = false;
std::atomic<std::size_t> allocations = 0;
thread_local std::size_t most_granted = SIZE_MAX;

[[maybe_unused]] bool is_strict_provider(const void* code) {
    Dl_info place{};
    return dladdr(code, &place) != 0 && std::string_view(place.dli_fname).ends_with("libstrict.so");
}

}  // namespace

#ifndef __clang_analyzer__  // it would follow this into GoogleTest, and see leaks
// NOLINTBEGIN(*-no-malloc, *-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
    if (counting && !is_strict_provider(__builtin_return_address(0))) ++allocations;
    if (bytes > most_granted) throw std::bad_alloc();
    return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
    std::free(block);
}
// NOLINTEND(*-no-malloc, *-inconsistent-declaration-parameter-name)
#endif

namespace harness {

// Pools grow until they have seen the most that is ever in flight.
TEST(Traffic, AllocatesNothing) {
    counting = true;
    Pipe pipe;
    ASSERT_GT(allocations, 0);
    for (int round = 0; round < 20 && allocations.exchange(0) != 0; ++round) {
        for (std::size_t i = 0; i < 100; ++i) {
            const std::size_t bytes = std::array{small, 5000UL, 20'000UL, large}.at(i % 4);
            void* const receiving = pipe.far.receive(pipe.receiver, std::array{pipe.into(bytes)});
            ASSERT_FALSE(pipe.far.test(receiving));  // which sends its offer
            void* const sending =
                retry([&] { return pipe.near.send(pipe.sender, pipe.from(bytes)); });
            retry([&] { return pipe.far.test(receiving); });
            pipe.finish_send(sending);
        }
    }
    counting = false;
    EXPECT_EQ(allocations, 0);
}

TEST(Failures, ACallerThatCannotBeAcceptedIsTold) {
    const Net near(shared_plugins()[0], 12);
    const Net far(shared_plugins()[1], 12);
    Handle handle{};
    void* const listener = far.listen(handle);
    const auto accept = [&] {
        near.connect(handle);
        most_granted = 16'384;  // a receiver is larger
        const std::unique_ptr<std::size_t, void (*)(std::size_t*)> restore(
            &most_granted, [](std::size_t* most) { *most = SIZE_MAX; });
        return far.accept(listener);
    };
    EXPECT_TRUE(fails([&] { retry(accept); }, system_error, "accept"));
    EXPECT_TRUE(fails([&] { retry([&] { return near.connect(handle); }); }, remote_error,
                      "could not accept us"));
    far.close_listener(listener);
}

}  // namespace harness
#endif
