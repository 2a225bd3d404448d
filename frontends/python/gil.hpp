// Waiting without the interpreter's lock.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <farside/farside.hpp>

#include "base/clock.hpp"
#include "os/threads.hpp"

namespace farside::python {

namespace nb = nanobind;

// Once the interpreter is ending, it ends a daemon thread that asks for the lock by unwinding its
// stack, which would abort the process. So that thread stays here instead.
[[gnu::noinline]] inline void retake_gil(PyThreadState* thread) {
    struct Trap {  // NOLINT(*-special-member-functions)
        ~Trap() {
            while (armed) ::pause();  // NOLINT(*-infinite-loop)
        }
        bool armed = true;
    } trap;
    PyEval_RestoreThread(thread);
    trap.armed = false;
}

// Returns body(), which must not touch Python.
template <typename Body>
auto without_gil(Body body) {
    const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> released(PyEval_SaveThread(),
                                                                            retake_gil);
    // A daemon thread must be out of libfabric before that library's destructors run, and stay out.
    std::optional<os::ExitDelay> delay(std::in_place);
    while (os::ExitDelay::is_too_late()) {
        delay.reset();
        ::pause();
    }
    return body();
}

// In seconds. Nothing means for ever.
using Timeout = std::optional<double>;

// Calls wait(deadline) without the lock until that returns true, or until the timeout. Between
// those calls it runs signal handlers, and throws what they raise.
template <typename Wait>
void wait_for(Timeout timeout, Wait wait) {
    constexpr double longest_seconds = 1e9;
    const double seconds =
        std::min(std::max(0.0, timeout.value_or(longest_seconds)), longest_seconds);
    const Deadline end = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                            std::chrono::duration<double>(seconds));
    while (true) {
        const Deadline pause = seconds == 0 ? Deadline::min() : std::min(end, Clock::now() + 100ms);
        if (without_gil([&] { return wait(pause); }) || Clock::now() >= end) return;
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
}

}  // namespace farside::python
