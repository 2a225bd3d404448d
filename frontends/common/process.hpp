#pragma once

#include <atomic>

#include "job/job.hpp"

// What the front ends that run a job know about their process. Each library has its own copy.
namespace farside::front {

// Null until this process has joined a job, and in a forked child.
inline std::atomic<const job::Bootstrap*> joined = nullptr;
// Whether a PE has forked this process, which is then not a PE itself.
inline bool is_forked_child = false;

// For a fork handler.
void forget_job_in_child();
// Reads the environment. PE 0 prints the warnings for all.
Settings read_settings(int pe);
// For a call while the library is not running. The names are those of its own routines.
[[noreturn]] void refuse_uninitialised(bool has_run, const char* init, const char* finalize);

// Each front end defines these two.

// `joined`, but it joins now if that needs no other PE.
const job::Bootstrap* try_to_join() noexcept;
// Null unless the library is initialised.
const job::Job* job_if_running();

}  // namespace farside::front
