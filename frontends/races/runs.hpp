#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The short path of every load and store. Most only lengthen the run of addresses that their call
// site is walking through. Programs link hooks.cpp statically, so this layout never changes.
namespace farside::instrumentation {

// A call site's latest run.
struct Run {
    std::uintptr_t site;  // with store_flag for a store; 0 if the entry is free
    std::uintptr_t end;
    std::uintptr_t start;
    std::size_t earlier;  // the site's last finished run, counted from 1
};
inline constexpr std::uintptr_t store_flag = std::uintptr_t{1} << 63;
inline constexpr std::size_t table_size = 512;

#pragma GCC visibility push(default)
extern "C" {
extern constinit thread_local std::array<Run, table_size> farside_races_runs_v1;
void farside_races_start_run_v1(std::uintptr_t start, std::size_t bytes, std::uintptr_t site);
}
#pragma GCC visibility pop

inline std::size_t home_of(std::uintptr_t site) { return site / 4 % table_size; }

// Only for a function that the program calls directly.
[[gnu::always_inline]] inline void note(bool writes, const void* address, std::size_t bytes) {
    const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
    const std::uintptr_t site = writes ? caller | store_flag : caller;
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    Run& run = farside_races_runs_v1[home_of(caller)];
    if (__builtin_expect(run.site == site, 1)) {
        if (__builtin_expect(run.end == start, 1)) {
            run.end = start + bytes;
            return;
        }
        if (run.start <= start && start + bytes <= run.end) return;
    }
    farside_races_start_run_v1(start, bytes, site);
}

}  // namespace farside::instrumentation
