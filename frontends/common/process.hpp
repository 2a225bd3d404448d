#pragma once

#include "job/job.hpp"

// What the front ends that run a job have in common. Each defines these for its own library.
namespace farside::front {

// Null until this process has joined a job, and in a forked child.
const job::Bootstrap* bootstrap_if_joined();
// The same, but it joins now if that needs no other PE.
const job::Bootstrap* try_to_join() noexcept;
// Null unless the library is initialised.
const job::Job* job_if_running();

// Whether this process was forked by a PE. It is not a PE itself.
bool is_forked_child();

}  // namespace farside::front
