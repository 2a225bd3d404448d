#include "common/ending.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "common/process.hpp"

namespace farside::front {
namespace {

using job::Verdict;

constexpr Verdict failure{Verdict::Kind::failure, EXIT_FAILURE};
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
[[noreturn]] void leave(Verdict verdict) {
    pid_t first = 0;
    if (exiting_thread.compare_exchange_strong(first, ::gettid())) {
        if (verdict.kind == Verdict::Kind::requested && may_run_exit_handlers) {
            if (const job::Bootstrap* place = joined) {
                place->board().record(place->pe()).running_exit_handlers = true;
            }
            std::exit(verdict.status);
        }
    } else if (first != ::gettid()) {
        for (unsigned left = seconds_to_leave; left != 0;) left = ::sleep(left);
    }
    flush_and_exit(verdict.status);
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
[[noreturn]] void give_verdict(Verdict verdict, const std::string& cause, bool every_host_says_so) {
    const job::Bootstrap* place = try_to_join();
    if (place == nullptr) {
        if (!cause.empty()) log_line(cause);
        leave(verdict);
    }
    if (place->board().give(verdict)) {
        const std::string text = fmt::format("PE {}: {}", place->pe(), cause);
        if (!cause.empty()) log_line(text);
        if (const job::Job* running = job_if_running())
            running->spread(verdict, every_host_says_so ? text : "");
    }
    place->announce_verdict();
    leave(place->board().verdict().value_or(failure));
}

void on_termination(int signal) {
    const job::Bootstrap* place = joined;
    // Not safe in a handler, but the process is lost anyway, and SIGKILL follows if this blocks.
    if (place != nullptr && (place->board().verdict() || !place->launcher_reads_board()))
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
    // Before the verdict, after which we may be killed at any moment.
    const bool names_site =
        place != nullptr && !place->board().verdict() && is_checking() && Call::caller() != nullptr;
    const std::string site =
        names_site ? fmt::format(" (called at {})", Call::site_of(Call::caller())) : "";
    const auto* const ours = dynamic_cast<const Error*>(&error);
    give_verdict(failure, fmt::format("{}: {}{}", current_routine, error.what(), site),
                 ours != nullptr && ours->fault() == Fault::unreachable);
}

void end_process(Verdict verdict) { leave({Verdict::Kind::failure, verdict.status}); }

void end_job(Verdict verdict, const std::string& text) { give_verdict(verdict, text, false); }

void take_leave_of_launcher(int status) {
    const job::Bootstrap* const place = joined;
    if (place == nullptr || place->launcher_reads_board()) return;
    // We may be killed before the C library does it.
    if (status != 0 || place->board().verdict()) flush_streams();
    place->on_exit(status);
}

void flush_streams_when_stopped() {
    struct sigaction action{};
    if (::sigaction(SIGTERM, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
        std::signal(SIGTERM, on_termination);
    }
}

}  // namespace farside::front
