#include "launcher/supervisor.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace farside::launcher {
namespace {

using namespace std::chrono_literals;

// After an abort status, PEs that wait in the library leave by themselves. The others get a moment
// to finish printing, then SIGTERM, then SIGKILL.
constexpr auto until_terminate = 500ms;
constexpr auto until_kill = 1200ms;
constexpr auto for_exit_handlers = 10s;  // after shmem_global_exit
constexpr auto for_signal_handlers = 3s;

constexpr int status_for_signal(int number) { return 128 + number; }

std::string describe_signal(int number) {
    const char* name = ::sigabbrev_np(number);
    return name == nullptr
               ? fmt::format("signal {}", number)
               : fmt::format("signal {} (SIG{}, {})", number, name, ::strsignal(number));
}

}  // namespace

int Supervisor::run() {
    while (std::ranges::any_of(processes_, &PeProcess::running)) {
        wait_for_events();
        press_on();
    }
    const std::optional<job::AbortStatus> abort_status = control_block().abort_status();
    if (!abort_status) return status_after_finalize_;
    rendezvous_.cut_lifelines();
    for (PeProcess& process : processes_) process.kill_group();
    return abort_status->status;
}

void Supervisor::wait_for_events() {
    std::vector<pollfd> polled;
    polled.reserve((2 * processes_.size()) + 1);
    for (int pe = 0; pe < control_block().pes(); ++pe) {
        polled.push_back({rendezvous_.watch(pe), POLLIN, 0});
        polled.push_back({rendezvous_.socket(pe), POLLIN, 0});
    }
    polled.push_back({signals_.fd(), POLLIN, 0});
    constexpr int tick_ms = 20;
    ::poll(polled.data(), polled.size(), ending_since_ || interruption_ != 0 ? tick_ms : -1);

    auto event = polled.begin();
    for (int pe = 0; pe < control_block().pes(); ++pe) {
        if ((event++)->revents != 0) rendezvous_.note_ended(pe);
        if ((event++)->revents != 0) rendezvous_.serve(pe);
    }
    while (const std::optional<int> number = signals_.next()) on_signal(*number);
}

void Supervisor::on_signal(int number) {
    if (number == SIGCHLD) {
        for (int pe = 0; pe < control_block().pes(); ++pe) {
            if (const std::optional<int> status = process(pe).reap()) on_change(pe, *status);
        }
        return;
    }
    if (number == SIGALRM) {
        abort_with(ETIMEDOUT, "the time that --timeout allows has run out");
        return;
    }
    signal_all(number);
    if (number == SIGTSTP) std::raise(SIGSTOP);
    const bool asks_to_stop =
        number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
    if (asks_to_stop && interruption_ == 0) {
        interruption_ = number;
        interrupted_at_ = Clock::now();
    }
}

void Supervisor::on_change(int pe, int wait_status) {
    job::PeRecord& record = control_block().record(pe);
    const std::string who = fmt::format("PE {} (process {})", pe, process(pe).pid());
    if (WIFSTOPPED(wait_status)) {
        // PEs are not in the terminal's foreground, so nothing would ever wake this one.
        if (WSTOPSIG(wait_status) == SIGTTIN || WSTOPSIG(wait_status) == SIGTTOU) {
            abort_with(EXIT_FAILURE,
                       who + " tried to use the terminal itself; use standard input on PE 0");
        }
        return;
    }
    if (WIFSIGNALED(wait_status)) {
        const int number = WTERMSIG(wait_status);
        abort_with(status_for_signal(number),
                   fmt::format("{} was killed by {}", who, describe_signal(number)));
    } else if (const int status = WEXITSTATUS(wait_status); status != 0) {
        const std::string cause = fmt::format("{} exited with status {}", who, status);
        if (!record.finalized()) {
            abort_with(status, cause + (record.initialised() ? " without finalizing" : ""));
        } else if (status_after_finalize_ == 0 && !control_block().abort_status()) {
            // Nobody waits for it any more, and the others may be writing their results.
            status_after_finalize_ = status;
            say(cause);
        }
    }
    record.exited = true;  // last, so that PEs waiting for this one find the abort status first
}

void Supervisor::abort_with(int status, const std::string& cause) {
    if (control_block().try_abort(
            {job::AbortStatus::Kind::failure, static_cast<std::uint16_t>(status)})) {
        say(cause + "; ending the job");
    }
}

void Supervisor::press_on() {
    const Clock::time_point now = Clock::now();
    if (interruption_ != 0 && now - interrupted_at_ >= for_signal_handlers) {
        abort_with(status_for_signal(interruption_),
                   fmt::format("PEs are still running {} s after {}", for_signal_handlers.count(),
                               describe_signal(interruption_)));
        signal_all(SIGKILL);
    }
    if (!control_block().abort_status()) return;
    if (!ending_since_) ending_since_ = now;

    const Clock::duration elapsed = now - *ending_since_;
    const bool terminate = elapsed >= until_terminate && !std::exchange(terminated_, true);
    for (int pe = 0; pe < control_block().pes(); ++pe) {
        const bool exiting = control_block().record(pe).running_exit_handlers;
        if (terminate && !exiting) process(pe).signal(SIGTERM);
        if (elapsed >= (exiting ? for_exit_handlers : until_kill)) process(pe).kill_group();
    }
}

void Supervisor::signal_all(int number) const {
    for (const PeProcess& process : processes_) process.signal(number);
}

void Supervisor::say(const std::string& text) const {
    os::write_all(messages_.get(), fmt::format("farside: {}\n", text));
}

}  // namespace farside::launcher
