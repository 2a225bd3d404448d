#pragma once

#include "job/bootstrap.hpp"
#include "job/globals.hpp"

// What lasts as long as the process, however often the library is initialised. None of it is ever
// destroyed, because exit handlers and other threads may still call us.
namespace farside::shmem {

// Joins the job at the first call.
job::Bootstrap& bootstrap();
// Null before then, and in a forked child.
const job::Bootstrap* bootstrap_if_joined();
// Whether joining needs the other PEs, because a cluster's launcher started us.
bool joining_is_collective();

job::Globals& globals();

// Whether this process was forked by a PE. It is not a PE itself.
bool is_forked_child();

}  // namespace farside::shmem
