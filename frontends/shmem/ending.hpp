#pragma once

#include <sys/types.h>

#include <atomic>
#include <exception>

#include "job/board.hpp"

// Ending the whole job early.
namespace farside::shmem {

// Only the job's first failure is reported. The rest are its consequences.
[[noreturn, gnu::cold]] void fail(const std::exception& error);
// For a verdict that the program has not come to see. It runs no exit handlers.
[[noreturn]] void end_process(job::Verdict verdict);

[[noreturn]] void global_exit(int status);

// The last thing before the process exits, which may end the job.
void take_leave_of_launcher(int status);

// The thread that one of the above has sent through the exit handlers, or 0.
inline std::atomic<pid_t> exiting_thread = 0;
inline bool is_exiting() { return exiting_thread.load(std::memory_order_relaxed) != 0; }

// A PE that computes learns of the end only by the launcher's SIGTERM. Unless the program handles
// that signal, this makes it flush its streams first.
void flush_streams_when_stopped();

}  // namespace farside::shmem
