#pragma once

#include <optional>

#include "launcher/options/run_options.hpp"

namespace farside::launcher {

// A job that another launcher has to start.
struct HandOff {
    LauncherKind launcher;
    Arguments command;
};

// Nothing if oshrun can run the job itself. Throws if it needs a launcher that is not installed.
std::optional<HandOff> plan_hand_off(const RunOptions& options);

// Runs the job, here or through another launcher, and returns its exit status.
int run(const std::string& name, const Arguments& arguments);

}  // namespace farside::launcher
