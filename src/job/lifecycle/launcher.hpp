#pragma once

#include <optional>

#include "job/bootstrap/bootstrap.hpp"

// The job that a launcher has started this process in.
namespace farside::lifecycle {

// It is claimed at the first call, so make that early.
const std::optional<job::Invitation>& invitation();
// Whether joining needs the other PEs, because a cluster's launcher started us.
bool joining_is_collective();
// Before main. Returns false if there is no launcher.
bool prepare_for_launcher();

// Joins at the first call. It is never destroyed, because exit handlers may still use it.
job::Bootstrap& launchers_job();

}  // namespace farside::lifecycle
