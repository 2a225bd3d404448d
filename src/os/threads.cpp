#include "os/threads.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string>

#include "os/fd.hpp"

namespace farside::os {
namespace {

bool is_parked(const std::filesystem::path& task) {
    // "NUMBER ARGUMENTS..." while it is blocked in a system call, otherwise "running".
    std::istringstream call(read_file(task / "syscall").value_or(""));
    long number = -1;
    std::uint64_t skipped = 0;
    std::uint64_t timeout = 1;
    call >> number >> std::hex >> skipped >> skipped >> skipped >> timeout;
    if (call) return number == SYS_futex && timeout == 0;
    // A main thread that has called pthread_exit stays in the list.
    return read_file(task / "status").value_or("").find("\nState:\tZ") != std::string::npos;
}

}  // namespace

bool other_threads_are_parked(std::span<const pid_t> ignored) {
    std::error_code error;
    for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
         !error && task != end; task.increment(error)) {
        const pid_t thread = std::stoi(task->path().filename());
        if (std::ranges::find(ignored, thread) == ignored.end() && !is_parked(task->path())) {
            return false;
        }
    }
    return !error;
}

}  // namespace farside::os
