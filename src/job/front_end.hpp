#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "job/bootstrap/control_block.hpp"

namespace farside::job {

// What a job needs from the interface that it serves.
struct FrontEnd {
    // The one that the calling thread is in: a literal.
    const char* (*routine)();
    // Where the program called it. This is slow, and known only under FARSIDE_CHECK.
    std::string (*call_site)();
    // For an abort status that none of the program's threads has acted on. It does not return.
    void (*end_process)(AbortStatus abort_status);
    // For another library that the PEs we wait for may be waiting in. A thread of the program's
    // calls it over and over in a long wait.
    void (*lend_time)() = nullptr;
    // Asks that each heap have one address in all of its host's processes, as it nearly always can.
    bool shares_pointers = false;
    // Asks for a network even if every PE is mapped, for the race detector's messages.
    bool finds_races = false;
    // Asks for a HeapGuard, even without FARSIDE_CHECK, that tells the memory checker of each
    // block.
    bool guards_heap = false;
    // While one of these waits in an event loop, it is taken for that library's, and idle.
    std::vector<pid_t> helper_threads;
};

}  // namespace farside::job
