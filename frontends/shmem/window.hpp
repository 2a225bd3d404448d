#pragma once

#include "job/job.hpp"

// The table that the inline paths in shmem.h read.
namespace farside::shmem {

// Leaves it closed if a profiler has replaced any routine, so that it sees every call.
void open_window(const job::Job& job);
void update_window_heap(const job::Job& job);
void close_window();

bool window_is_open();

}  // namespace farside::shmem
