#pragma once

#include <functional>

#include "job/lifecycle/entry.hpp"
#include "job/lifecycle/required.hpp"
#include "nvshmem/library.hpp"

// The library's one instance, and how a process starts and ends it.
namespace farside::nvshmem {

// Returns what introduces the PEs, or null for the launcher.
using FindManager = std::function<std::unique_ptr<job::ProcessManager>()>;
// Calls nest, and only the outermost starts anything.
void initialise(const FindManager& find_manager);
void finalize();

inline Library* library_if_running() { return lifecycle::instance_if_running<Library>(); }
inline Library& library() { return lifecycle::instance<Library>(); }
// Exit handlers run in reverse, so this is for whenever a part of CUDA has started.
void finish_before_cuda_exits();
// Whether the process has begun to exit, so that there is nothing left to release.
bool is_past_exit();

// For the few routines that return an error rather than end the job. It also says why.
int status_of(const std::function<void()>& work);

using lifecycle::required;

}  // namespace farside::nvshmem

#define NVSHMEM_ROUTINE(Result, name, parameters, ...) \
    ENTRY(Result, name, #name, parameters, , __VA_ARGS__)
// For the headers, which pass the program's routine.
#define SERVICE(Result, name, parameters, ...) \
    ENTRY(Result, farside_nvshmem_##name, routine, parameters, , __VA_ARGS__)
