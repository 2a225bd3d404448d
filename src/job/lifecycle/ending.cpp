#include "job/lifecycle/ending.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/lifecycle/instance.hpp"

namespace farside::lifecycle {
namespace {

using job::AbortStatus;

constexpr AbortStatus failure{AbortStatus::Kind::failure, EXIT_FAILURE};
constexpr unsigned seconds_to_leave = 10;

void flush_streams() {
    // A thread that is blocked reading a stream holds its lock.
    std::signal(SIGALRM, SIG_DFL);
    ::alarm(seconds_to_leave);
    report_recording();
    std::fflush(nullptr);
    ::alarm(0);
}

// Only a requested exit runs the program's exit handlers. After a failure they could not be
// trusted.
[[noreturn]] void leave(AbortStatus abort_status) {
    pid_t first = 0;
    if (exiting_thread.compare_exchange_strong(first, ::gettid())) {
        if (abort_status.kind == AbortStatus::Kind::requested && may_run_exit_handlers) {
            if (const job::Bootstrap* place = joined) {
                place->control_block().record(place->pe()).running_exit_handlers = true;
            }
            std::exit(abort_status.status);
        }
    } else if (first != ::gettid()) {
        for (unsigned left = seconds_to_leave; left != 0;) left = ::sleep(left);
    }
    flush_and_exit(abort_status.status);
}

const job::Bootstrap* try_to_join() noexcept {
    try {
        if (joined == nullptr && !is_forked_child && interface.join_alone != nullptr)
            joined = interface.join_alone();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the caller does without
    }
    return joined;
}

// `every_host_says_so` is for when our own output may be cut off from the user.
[[noreturn]] void abort_with(AbortStatus abort_status, const std::string& cause,
                             bool every_host_says_so) {
    const job::Bootstrap* place = try_to_join();
    if (place == nullptr) {
        if (!cause.empty()) log_line(cause);
        leave(abort_status);
    }
    if (place->control_block().try_abort(abort_status)) {
        const std::string text = fmt::format("PE {}: {}", place->pe(), cause);
        if (!cause.empty()) log_line(text);
        if (const job::Job* running = job_if_running())
            running->spread(abort_status, every_host_says_so ? text : "");
    }
    place->announce_abort_status();
    leave(place->control_block().abort_status().value_or(failure));
}

void on_termination(int signal) {
    const job::Bootstrap* place = joined;
    // Not safe in a handler, but the process is lost anyway, and SIGKILL follows if this blocks.
    if (place != nullptr &&
        (place->control_block().abort_status() || !place->launcher_reads_control_block()))
        std::fflush(nullptr);  // NOLINT(*-signal-handler)
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

}  // namespace

void flush_and_exit(int status) {
    flush_streams();
    if (const job::Bootstrap* place = joined) place->on_exit(status);
    ::_exit(status);
}

void fail(const std::exception& error) {
    const job::Bootstrap* place = joined;
    // Before the abort status, after which we may be killed at any moment.
    const bool names_site = place != nullptr && !place->control_block().abort_status() &&
                            is_checking() && Call::caller() != nullptr;
    const std::string site =
        names_site ? fmt::format(" (called at {})", Call::site_of(Call::caller())) : "";
    const auto* const ours = dynamic_cast<const Error*>(&error);
    abort_with(failure, fmt::format("{}: {}{}", current_routine, error.what(), site),
               ours != nullptr && ours->fault() == Fault::unreachable);
}

void end_process(AbortStatus abort_status) {
    leave({AbortStatus::Kind::failure, abort_status.status});
}

void end_job(AbortStatus abort_status, const std::string& text) {
    abort_with(abort_status, text, false);
}

void take_leave_of_launcher(int status) {
    const job::Bootstrap* const place = joined;
    if (place == nullptr || place->launcher_reads_control_block()) return;
    // We may be killed before the C library does it.
    if (status != 0 || place->control_block().abort_status()) flush_streams();
    place->on_exit(status);
}

void flush_streams_when_stopped() {
    struct sigaction action{};
    if (::sigaction(SIGTERM, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
        std::signal(SIGTERM, on_termination);
    }
}

}  // namespace farside::lifecycle
