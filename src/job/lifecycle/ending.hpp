#pragma once

#include <sys/types.h>

#include <atomic>
#include <exception>
#include <string>

#include "job/bootstrap/control_block.hpp"
#include "job/front_end.hpp"
#include "job/lifecycle/call.hpp"

// Ending the whole job early.
namespace farside::lifecycle {

// Only the job's first failure is reported. The rest are its consequences.
[[noreturn, gnu::cold]] void fail(const std::exception& error);
// For an abort status that the program has not come to see. It runs no exit handlers.
[[noreturn]] void end_process(job::AbortStatus abort_status);

// Says `text`, unless it is empty or the job is ending already.
[[noreturn]] void end_job(job::AbortStatus abort_status, const std::string& text);

// Ends only this process, and runs no exit handlers.
[[noreturn]] void flush_and_exit(int status);

// For a job that the calling library runs.
inline job::FrontEnd hooks() {
    job::FrontEnd made{};
    made.routine = [] { return current_routine; };
    made.call_site = [] { return Call::site_of(Call::caller()); };
    made.end_process = end_process;
    return made;
}

// The last thing before the process exits, which may end the job.
void take_leave_of_launcher(int status);

// False where they could wait for a kernel that never ends.
inline std::atomic<bool> may_run_exit_handlers = true;
// The thread that one of the above has sent through the exit handlers, or 0.
inline std::atomic<pid_t> exiting_thread = 0;
inline bool is_exiting() { return exiting_thread.load(std::memory_order_relaxed) != 0; }

// A PE that computes learns of the end only by the launcher's SIGTERM. Unless the program handles
// that signal, this makes it flush its streams first.
void flush_streams_when_stopped();

}  // namespace farside::lifecycle
