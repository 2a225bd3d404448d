#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <span>
#include <thread>
#include <vector>

namespace farside::os {

// Starts a thread of the library's own. It gets none of the program's signals.
std::thread start_service_thread(std::function<void()> body);
// For the calling thread, which runs only in short bursts. It needs no privilege.
void ask_to_wake_promptly();

// A program may exit with an engine open, and libfabric's destructors must not run under a service
// thread's feet. So the exit waits while one of these exists, for a second at most.
class ExitDelay {
  public:
    ExitDelay();
    ExitDelay(const ExitDelay&) = delete;
    ExitDelay& operator=(const ExitDelay&) = delete;
    ~ExitDelay();

    // Ask while one exists. If so, the exit may have gone ahead, and the thread must start nothing.
    static bool is_too_late();
};

// Marks the threads that another library starts meanwhile as service threads too.
class StartingServiceThreads {
  public:
    StartingServiceThreads();
    StartingServiceThreads(const StartingServiceThreads&) = delete;
    StartingServiceThreads& operator=(const StartingServiceThreads&) = delete;
    ~StartingServiceThreads();

  private:
    std::array<char, 16> own_name_{};
};

// Those of this process. Empty if the kernel does not say.
std::vector<pid_t> list_threads();

// Whether each thread of this process, apart from `ignored` and the service threads, sleeps until
// another thread wakes it: in a join, on a mutex or in an idle pool. One of the `helpers` may also
// wait for descriptors. False if the kernel does not say.
bool other_threads_are_parked(std::span<const pid_t> ignored, std::span<const pid_t> helpers = {});

}  // namespace farside::os
