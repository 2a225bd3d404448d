#pragma once

#include <exception>

// Ending the whole job early.
namespace farside::shmem {

// Only the job's first failure is reported. The rest are its consequences.
[[noreturn, gnu::cold]] void fail(const char* routine, const std::exception& error);

[[noreturn]] void global_exit(int status);

// Whether this process is in the exit handlers that one of the above started.
bool is_exiting();

// A PE that computes learns of the end only by the launcher's SIGTERM. Unless the program handles
// that signal, this makes it flush its streams first.
void flush_streams_when_stopped();

}  // namespace farside::shmem
