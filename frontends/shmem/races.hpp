#pragma once

#include <memory>

#include "job/lifecycle/call.hpp"
#include "job/races/detector.hpp"

// How the OpenSHMEM library runs the race detector.
namespace farside::shmem {

namespace races = job::races;

// The status of a job that would have succeeded, had no race been found. ThreadSanitizer's too.
inline constexpr int status_for_races = 66;

// Before anything is initialised. Returns whether `oshcc --races` has linked the program.
bool find_instrumentation();

// Collective.
std::unique_ptr<races::Detector> start_detector(job::Job& job, const Settings& settings);
// From now on the program's own accesses are ignored.
void detach_instrumentation();
// Takes the place of Job::finish.
void finish_with_detector(job::Job& job, races::Detector& detector, job::Departure how);
// For a PE that ends the job early. Waits until the races of all PEs have been reported.
void report_races_now(races::Detector& detector) noexcept;
// The status that the process should end with, in place of the program's.
int status_after_races(int status);

inline races::Site this_site() { return {lifecycle::current_routine, lifecycle::Call::caller()}; }

}  // namespace farside::shmem
