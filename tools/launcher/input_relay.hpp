#pragma once

#include <thread>

#include "os/fd.hpp"

namespace farside::launcher {

// Gives PE 0 our standard input. A terminal is copied through a pipe, because PEs have process
// groups of their own and may not read it. Anything else is handed over as it is.
class InputRelay {
  public:
    InputRelay();
    InputRelay(const InputRelay&) = delete;
    InputRelay& operator=(const InputRelay&) = delete;
    ~InputRelay();

    int fd_for(int pe) const;
    // After the last fork.
    void start();

  private:
    void run() const;

    os::Fd nothing_;
    os::Pipe typed_;
    os::Pipe stop_;
    std::thread thread_;
};

}  // namespace farside::launcher
