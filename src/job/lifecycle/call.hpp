#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "base/settings.hpp"
#include "job/races/instrumentation.hpp"

// The routine that a thread is in, for diagnoses, statistics and traces.
namespace farside::lifecycle {

// Whether any PE has FARSIDE_CHECK.
inline std::atomic<bool> checking = false;
inline bool is_checking() { return __builtin_expect(checking.load(std::memory_order_relaxed), 0); }

// Whether calls are checked or recorded. The inline paths are then off.
inline std::atomic<bool> observing = false;
inline bool is_observing() {
    return __builtin_expect(observing.load(std::memory_order_relaxed), 0);
}

// Null unless `oshcc --races` has linked the program.
inline std::atomic<const job::races::Instrumentation*> instrumentation = nullptr;

// It lasts until the thread's next call.
#ifndef FARSIDE_HAS_LARGE_TLS
[[gnu::tls_model("initial-exec")]]
#endif
inline thread_local const char* current_routine = "";

// Lasts as long as a call of a routine.
class Call {
  public:
    [[gnu::always_inline]] explicit Call(const char* routine) {
        current_routine = routine;
        if (is_observing()) begin(__builtin_return_address(0));
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    [[gnu::always_inline]] ~Call() {
        if (is_observing()) end();
    }

    // Adds to what the current call moves. `pe` is -1 for a collective.
    static void note(int pe, std::size_t bytes) {
        if (is_observing()) add_traffic(pe, bytes);
    }
    // Tell instrumentation and memory checkers whose code runs. An observed call does this itself.
    static void enter_library();
    static void leave_library();
    // Where the current call returns to. Null unless calls are observed.
    static const void* caller();
    // "heat.c:42", or the like.
    static std::string site_of(const void* caller);

  private:
    [[gnu::cold]] static void begin(const void* caller) noexcept;
    [[gnu::cold]] static void end() noexcept;
    [[gnu::cold]] static void add_traffic(int pe, std::size_t bytes) noexcept;
};

// Before the job's PEs meet, so that they all have the trace open at once. Returns whether the
// settings ask for anything.
bool start_recording(const Settings& settings, int pe);
// Prints the statistics, and writes out the trace.
void report_recording();

}  // namespace farside::lifecycle
