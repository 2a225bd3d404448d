#pragma once

#include <atomic>

#include "observe/recorder.hpp"

namespace farside::detail {

// One for the process, from the first engine whose settings ask for it. It reports at exit.
inline std::atomic<Recorder*> recorder = nullptr;
void start_recording(const Settings& settings);
inline bool is_recording() { return recorder.load(std::memory_order_relaxed) != nullptr; }

// Returns body(). If there is a recorder, describe(call) says what it moves.
template <typename Body, typename Describe>
auto recorded(std::string_view operation, Describe describe, Body body) {
    Recorder* const keeper = recorder.load(std::memory_order_acquire);
    if (keeper == nullptr) return body();
    Recorder::Call call;
    call.operation = operation;
    describe(call);
    call.start = Clock::now();
    auto result = body();
    call.end = Clock::now();
    keeper->record(call);
    return result;
}

}  // namespace farside::detail
