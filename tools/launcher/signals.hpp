#pragma once

#include <csignal>
#include <optional>

#include "os/fd.hpp"

namespace farside::launcher {

// Turns the signals that the launcher acts on into events. Create it before any thread.
class Signals {
  public:
    Signals();

    int fd() const { return fd_.get(); }
    std::optional<int> next() const;

    // Gives the calling thread the usual response to them again.
    void release() const;

  private:
    sigset_t caught_{};
    os::Fd fd_;
};

}  // namespace farside::launcher
