#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace farside::launcher {

// The program could not be started. `status` is what a shell would return.
struct StartError : std::runtime_error {
    static constexpr int not_runnable = 126;
    static constexpr int not_found = 127;

    StartError(const std::string& message, int exit_status)
        : std::runtime_error(message), status(exit_status) {}
    int status;
};

// A PE's process, in a process group of its own with all that it starts. The group dies when this
// object does, and when the launcher does, even by SIGKILL.
class PeProcess {
  public:
    // `prepare` runs in the child, before the command. The launcher must have no other threads yet.
    PeProcess(const std::vector<std::string>& command, const std::function<void()>& prepare);
    PeProcess(const PeProcess&) = delete;
    PeProcess& operator=(const PeProcess&) = delete;
    ~PeProcess();

    pid_t pid() const { return pid_; }
    bool running() const { return running_; }
    // The wait status, if the process has ended or stopped since the last call.
    std::optional<int> reap();

    void signal(int number) const;
    void kill_group();

  private:
    [[noreturn]] void become(const std::vector<std::string>& command,
                             const std::function<void()>& prepare, pid_t launcher,
                             int report) const;

    os::Pipe lifeline_;
    pid_t pid_ = -1;
    bool running_ = false;
};

}  // namespace farside::launcher
