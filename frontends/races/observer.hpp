#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "job/races/instrumentation.hpp"

// libfarside-races hears of all that a program does, and passes it on to the race detector.
namespace farside::instrumentation {

using job::races::ProgramObserver;
using job::races::Range;

// Set while a thread runs the library's code or ours, whose locks and threads are not the
// program's.
inline constinit thread_local bool in_library = false;
inline constinit thread_local std::uint16_t thread_number = 0;
inline std::atomic<bool> has_threads = false;

// Passes on the thread's loads and stores, and then calls `event`. It does neither unless there is
// an observer, and the thread is in the program's code.
void tell(const std::function<void(ProgramObserver&)>& event);

void release(const void* object);
void acquire(const void* object);

// These two are in accesses.cpp. With no observer, the thread's loads and stores are dropped.
void pass_on_accesses(ProgramObserver* observer);
void end_access_log();

inline Range range_of(const volatile void* start, std::size_t bytes) {
    return {reinterpret_cast<std::uintptr_t>(start),
            reinterpret_cast<std::uintptr_t>(start) + bytes};
}

// The definition that ours hides.
void* find_next(const char* name);

}  // namespace farside::instrumentation

#define EXPORTED extern "C" [[gnu::visibility("default")]]

// Defines that function in place of another library's, which the body calls as `next`.
#define INTERPOSE(Result, name, parameters, ...)                                                   \
    EXPORTED Result interposed_##name parameters asm(#name);                                       \
    Result interposed_##name parameters {                                                          \
        static constinit std::atomic<void*> found = nullptr;                                       \
        if (found.load(std::memory_order_relaxed) == nullptr)                                      \
            found = ::farside::instrumentation::find_next(#name);                                  \
        [[maybe_unused]] const auto next =                                                         \
            reinterpret_cast<decltype(&interposed_##name)>(found.load(std::memory_order_relaxed)); \
        __VA_ARGS__;                                                                               \
    }
