// The program's loads and stores. The compiler calls ThreadSanitizer's hooks for each, so they have
// to be short: most only lengthen the run of addresses that their call site is walking through.

#include <malloc.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "races/observer.hpp"

namespace farside::instrumentation {
namespace {

// A call site's latest run.
struct Run {
    std::uintptr_t site;  // with its top bit set for a store; 0 if the entry is free
    std::uintptr_t end;
    std::uintptr_t start;
    std::size_t earlier;  // its last finished run, counted from 1
};
constexpr std::uintptr_t store_flag = std::uintptr_t{1} << 63;
constexpr std::size_t table_size = 512;
constinit thread_local std::array<Run, table_size> runs{};

struct Log {
    struct Finished {
        Range range;
        std::size_t earlier;
    };
    static constexpr std::size_t most_finished = 2048;

    std::array<std::uint16_t, table_size / 2> used;
    std::size_t used_count;
    std::array<Finished, most_finished> finished;
    std::size_t finished_count;
    std::array<Range, most_finished + 1> of_one_site;
};
constinit thread_local Log* access_log = nullptr;
constinit thread_local bool thread_has_ended = false;

std::size_t home_of(std::uintptr_t site) { return site / 4 % table_size; }

[[gnu::noinline]] void start_run(std::uintptr_t site, std::uintptr_t start, std::uintptr_t end) {
    if (in_library || thread_has_ended) return;
    if (access_log == nullptr) access_log = static_cast<Log*>(std::calloc(1, sizeof(Log)));
    Log* const log = access_log;
    if (log == nullptr) return;
    if (log->used_count == log->used.size() || log->finished_count == Log::most_finished)
        tell(nullptr);

    in_library = true;  // keeps a signal handler out
    std::size_t index = home_of(site);
    while (runs[index].site != site && runs[index].site != 0) index = (index + 1) % table_size;
    Run& run = runs[index];
    if (run.site == 0) {
        log->used[log->used_count++] = static_cast<std::uint16_t>(index);
        run = {site, end, start, 0};
    } else if (start <= run.end && run.start <= end) {
        run.start = std::min(run.start, start);
        run.end = std::max(run.end, end);
    } else {
        log->finished[log->finished_count++] = {{run.start, run.end}, run.earlier};
        run = {site, end, start, log->finished_count};
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    in_library = false;
}

[[gnu::always_inline]] inline void note(bool writes, const void* address, std::size_t bytes) {
    const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
    const std::uintptr_t site = writes ? caller | store_flag : caller;
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    Run& run = runs[home_of(caller)];
    if (__builtin_expect(run.site == site, 1)) {
        if (__builtin_expect(run.end == start, 1)) {
            run.end = start + bytes;
            return;
        }
        if (run.start <= start && start + bytes <= run.end) return;
    }
    if (bytes != 0) start_run(site, start, start + bytes);
}

[[gnu::always_inline]] inline void note_freed(void* block) {
    if (block == nullptr || in_library) return;
    tell([block, site = __builtin_return_address(0)](ProgramObserver& observer) {
        observer.on_free(site, range_of(block, ::malloc_usable_size(block)));
    });
}

}  // namespace

void pass_on_accesses(ProgramObserver* observer) {
    Log* const log = access_log;
    if (log == nullptr) return;
    while (log->used_count != 0) {
        const Run run = std::exchange(runs[log->used[--log->used_count]], {});
        if (observer == nullptr) continue;
        std::size_t first = log->of_one_site.size();
        log->of_one_site[--first] = {run.start, run.end};
        for (std::size_t at = run.earlier; at != 0; at = log->finished[at - 1].earlier)
            log->of_one_site[--first] = log->finished[at - 1].range;
        observer->on_accesses(reinterpret_cast<const void*>(run.site & ~store_flag),
                              (run.site & store_flag) != 0,
                              std::span(log->of_one_site).subspan(first));
    }
    log->finished_count = 0;
}

void end_access_log() {
    tell(nullptr);
    thread_has_ended = true;
    std::free(std::exchange(access_log, nullptr));
}

// NOLINTBEGIN(*-reserved-identifier)
#define HOOK(name, writes, bytes) \
    EXPORTED void __tsan_##name(const void* address) { note(writes, address, bytes); }
#define HOOKS(prefix, bytes) \
    HOOK(prefix##read##bytes, false, bytes) HOOK(prefix##write##bytes, true, bytes)
#define WIDE_HOOKS(prefix) HOOKS(prefix, 2) HOOKS(prefix, 4) HOOKS(prefix, 8) HOOKS(prefix, 16)
HOOKS(, 1)
WIDE_HOOKS()
WIDE_HOOKS(unaligned_)

EXPORTED void __tsan_read_range(const void* address, std::size_t bytes) {
    note(false, address, bytes);
}
EXPORTED void __tsan_write_range(const void* address, std::size_t bytes) {
    note(true, address, bytes);
}
EXPORTED void __tsan_vptr_read(const void* address) { note(false, address, sizeof(void*)); }
EXPORTED void __tsan_vptr_update(const void* address, const void* /*value*/) {
    note(true, address, sizeof(void*));
}

// The compiler calls these too, but there is nothing to do.
EXPORTED void __tsan_init() {}
EXPORTED void __tsan_func_entry(const void* /*caller*/) {}
EXPORTED void __tsan_func_exit() {}
EXPORTED void __tsan_ignore_thread_begin() {}
EXPORTED void __tsan_ignore_thread_end() {}

// Clang calls the first name. For GCC, the linker's --wrap leads to the second.
#define COPY_HOOK(name)                                                           \
    EXPORTED void* __tsan_##name(void* to, const void* from, std::size_t bytes) { \
        note(false, from, bytes);                                                 \
        note(true, to, bytes);                                                    \
        return std::name(to, from, bytes);                                        \
    }                                                                             \
    EXPORTED [[gnu::alias("__tsan_" #name)]] void* __wrap_##name(void*, const void*, std::size_t);
COPY_HOOK(memcpy)
COPY_HOOK(memmove)

EXPORTED void* __tsan_memset(void* to, int value, std::size_t bytes) {
    note(true, to, bytes);
    return std::memset(to, value, bytes);
}
EXPORTED [[gnu::alias("__tsan_memset")]] void* __wrap_memset(void*, int, std::size_t);

EXPORTED int __wrap_memcmp(const void* one, const void* other, std::size_t bytes) {
    note(false, one, bytes);
    note(false, other, bytes);
    return std::memcmp(one, other, bytes);
}
// NOLINTEND(*-reserved-identifier)

INTERPOSE(void, free, (void* block), note_freed(block); next(block))
INTERPOSE(void*, realloc, (void* block, std::size_t bytes), note_freed(block);
          return next(block, bytes))

}  // namespace farside::instrumentation
