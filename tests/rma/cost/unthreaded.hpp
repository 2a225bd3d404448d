#pragma once

#include "rma/runtime.hpp"

namespace farside {

// The real clock, for engines that only their caller drives.
class Unthreaded final : public rma::Runtime {
  public:
    Clock::time_point now() override { return Clock::now(); }
    std::uint64_t random() override { return of_process().random(); }
    void pause(Clock::duration time) override { of_process().pause(time); }
    bool has_threads() const override { return false; }
    bool has_machine() const override { return false; }
};

}  // namespace farside
