// Each thread's log of its loads and stores, and the hooks that need not be short.

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "races/observer.hpp"
#include "races/runs.hpp"

namespace farside::instrumentation {

constinit thread_local std::array<Run, table_size> farside_races_runs_v1{};

namespace {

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
    std::array<std::uintptr_t, 8> polling_sites;
};
constinit thread_local Log* access_log = nullptr;
constinit thread_local bool thread_has_ended = false;

[[gnu::always_inline]] inline void note_freed(void* block) {
    if (block == nullptr || in_library) return;
    tell([block, site = __builtin_return_address(0)](ProgramObserver& observer) {
        observer.on_free(site, range_of(block, ::malloc_usable_size(block)));
    });
}

}  // namespace

void farside_races_start_run_v1(std::uintptr_t start, std::size_t bytes, std::uintptr_t site) {
    if (in_library || thread_has_ended || bytes == 0) return;
    if (access_log == nullptr) access_log = static_cast<Log*>(std::calloc(1, sizeof(Log)));
    Log* const log = access_log;
    if (log == nullptr) return;
    if (log->used_count == log->used.size() || log->finished_count == Log::most_finished)
        tell(nullptr);

    in_library = true;  // keeps a signal handler out
    auto& runs = farside_races_runs_v1;
    const std::uintptr_t end = start + bytes;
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

void pass_on_accesses(ProgramObserver* observer) {
    Log* const log = access_log;
    if (log == nullptr) return;
    const std::span used = std::span(log->used).first(std::exchange(log->used_count, 0));
    // Runs keep no order, and the data that a flag announces must come after the flag.
    const auto polls = [&](std::size_t index) {
        return std::ranges::count(log->polling_sites, farside_races_runs_v1[index].site) != 0;
    };
    if (log->polling_sites[0] != 0) std::ranges::partition(used, polls);
    for (const std::size_t index : used) {
        const Run run = std::exchange(farside_races_runs_v1[index], {});
        if (observer == nullptr) continue;
        std::size_t first = log->of_one_site.size();
        log->of_one_site[--first] = {run.start, run.end};
        for (std::size_t at = run.earlier; at != 0; at = log->finished[at - 1].earlier)
            log->of_one_site[--first] = log->finished[at - 1].range;
        const bool polled = observer->on_accesses(
            reinterpret_cast<const void*>(run.site & ~store_flag), (run.site & store_flag) != 0,
            std::span(log->of_one_site).subspan(first));
        if (polled && std::ranges::count(log->polling_sites, run.site) == 0) {
            log->polling_sites.back() = run.site;
            std::ranges::rotate(log->polling_sites, log->polling_sites.end() - 1);
        }
    }
    log->finished_count = 0;
}

void end_access_log() {
    tell(nullptr);
    thread_has_ended = true;
    std::free(std::exchange(access_log, nullptr));
}

// NOLINTBEGIN(*-reserved-identifier)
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
EXPORTED [[gnu::alias("__tsan_memset")]] void* __wrap_memset(void* to, int value,
                                                             std::size_t bytes);

EXPORTED int __wrap_memcmp(const void* one, const void* other, std::size_t bytes) {
    note(false, one, bytes);
    note(false, other, bytes);
    return std::memcmp(one, other, bytes);
}
// NOLINTEND(*-reserved-identifier)

INTERPOSE(int, munmap, (void* start, std::size_t bytes), {
    tell([range = range_of(start, bytes)](ProgramObserver& observer) {
        observer.on_free(nullptr, range);
    });
    return next(start, bytes);
})
INTERPOSE(void, free, (void* block), note_freed(block); next(block))
INTERPOSE(void*, realloc, (void* block, std::size_t bytes), note_freed(block);
          return next(block, bytes))

}  // namespace farside::instrumentation
