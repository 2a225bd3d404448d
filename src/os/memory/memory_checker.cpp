#include "os/memory/memory_checker.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/bytes.hpp"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define FOR_VALGRIND(request) request
#else
#define FOR_VALGRIND(request)
#endif

// They are null unless the program has AddressSanitizer.
// NOLINTBEGIN(*-reserved-identifier)
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void* __asan_region_is_poisoned(void*, std::size_t);
[[gnu::weak]] void __lsan_disable();
[[gnu::weak]] void __lsan_enable();
[[gnu::weak]] void __asan_get_shadow_mapping(std::size_t* scale, std::size_t* offset);
[[gnu::weak]] void __asan_report_error(void* pc, void* frame, void* stack, void* address,
                                       int is_write, std::size_t bytes);
}
#pragma GCC visibility pop
// NOLINTEND(*-reserved-identifier)

namespace farside::os::memory_checker {
namespace {

bool has_asan() { return __asan_poison_memory_region != nullptr; }

// In a build with AddressSanitizer, our own leaks are what is looked for.
bool ignores_leaks() {
#ifdef __SANITIZE_ADDRESS__
    return false;
#else
    return __lsan_disable != nullptr;
#endif
}

constinit thread_local bool muted = false;

// AddressSanitizer names the error after the value in its shadow.
enum class Poison : std::uint8_t { overflow = 0xfa, use_after_free = 0xfd, unnamed = 0xf7 };

__attribute__((no_sanitize("address", "thread"))) void poison(Bytes range, Poison name) {
    if (!has_asan() || range.empty()) return;
    __asan_poison_memory_region(range.data(), range.size());
    std::size_t scale = 0;
    std::size_t offset = 0;
    __asan_get_shadow_mapping(&scale, &offset);
    for (std::uintptr_t at = start_of(range) >> scale; at <= (end_of(range) - 1) >> scale; ++at) {
        auto* const shadow = reinterpret_cast<volatile Poison*>(at + offset);
        if (*shadow == Poison::unnamed) *shadow = name;
    }
}

// The shadow costs an eighth of what is poisoned, and a block may be huge and sparse.
Bytes watched_part(Bytes block) {
    return {block.data(), std::min(align_up(block.size(), 8), 16 * MiB)};
}

}  // namespace

bool is_present() {
    bool found = has_asan();
    // Valgrind's other tools do not know this request, and give 0.
    FOR_VALGRIND(found = found || VALGRIND_MAKE_MEM_DEFINED(&found, sizeof found) != 0);
    return found;
}

bool watches_heaps() {
    if (!has_asan()) return is_present();
    std::uint64_t probe = 0;
    __asan_poison_memory_region(&probe, sizeof probe);
    const bool obeys = __asan_region_is_poisoned(&probe, sizeof probe) != nullptr;
    __asan_unpoison_memory_region(&probe, sizeof probe);
    return obeys;
}

void on_reserved([[maybe_unused]] Bytes heap) {
    FOR_VALGRIND(VALGRIND_MAKE_MEM_NOACCESS(heap.data(), heap.size()));
}

void on_allocated([[maybe_unused]] Bytes block, Bytes margin, [[maybe_unused]] bool ours) {
    poison(margin, Poison::overflow);
    FOR_VALGRIND(VALGRIND_MAKE_MEM_DEFINED(block.data(), block.size()));
    FOR_VALGRIND(if (ours) VALGRIND_MALLOCLIKE_BLOCK(block.data(), block.size(), 0, 1));
}

void on_freed(Bytes block, [[maybe_unused]] bool ours) {
    poison(watched_part(block), Poison::use_after_free);
    FOR_VALGRIND(if (ours) VALGRIND_FREELIKE_BLOCK(block.data(), 0));
    FOR_VALGRIND(VALGRIND_MAKE_MEM_NOACCESS(block.data(), block.size()));
}

void on_recycled(Bytes block, Bytes margin) {
    if (!has_asan()) return;
    for (const Bytes range : {watched_part(block), margin})
        __asan_unpoison_memory_region(range.data(), range.size());
}

void on_filled([[maybe_unused]] Bytes buffer) {
    FOR_VALGRIND(VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(buffer.data(), buffer.size()));
}

void mute_thread() {
    if (!muting || std::exchange(muted, true)) return;
    FOR_VALGRIND(VALGRIND_DISABLE_ERROR_REPORTING);
    if (ignores_leaks()) __lsan_disable();
}

void unmute_thread() {
    if (!std::exchange(muted, false)) return;
    FOR_VALGRIND(VALGRIND_ENABLE_ERROR_REPORTING);
    if (ignores_leaks()) __lsan_enable();
}

void check(const void* address, std::size_t bytes, bool writes) {
    const bool was_muted = muted;
    unmute_thread();
    FOR_VALGRIND(static_cast<void>(VALGRIND_CHECK_MEM_IS_ADDRESSABLE(address, bytes)));
    if (was_muted) mute_thread();
    if (!has_asan()) return;
    if (void* const bad = __asan_region_is_poisoned(const_cast<void*>(address), bytes)) {
        void* const frame = __builtin_frame_address(0);
        __asan_report_error(__builtin_return_address(0), frame, frame, bad, writes, bytes);
    }
}

}  // namespace farside::os::memory_checker
