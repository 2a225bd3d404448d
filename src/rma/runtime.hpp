#pragma once

#include <cstdint>

#include "base/clock.hpp"

namespace farside::rma {

// An engine's only source of time, chance and threads, so that a simulator can stand in for them.
class Runtime {
  public:
    // The real ones.
    static Runtime& of_process();

    virtual Clock::time_point now() = 0;
    // Unguessable, and never 0.
    virtual std::uint64_t random() = 0;
    // For a wait that has nothing to do. A time of 0 only lets others run.
    virtual void pause(Clock::duration time) = 0;
    // If not, the engine's owner calls Worker::background_round() and Worker::run_copy().
    virtual bool has_threads() const = 0;
    // Whether the rails are this machine's, whose layout then tells how near each is.
    virtual bool has_machine() const = 0;

  protected:
    Runtime() = default;
    Runtime(const Runtime&) = default;
    Runtime& operator=(const Runtime&) = default;
    ~Runtime() = default;
};

}  // namespace farside::rma
