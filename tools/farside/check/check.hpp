#pragma once

namespace farside::check {

// Collective. Returns the exit status, which only the first process sets for a problem.
int run(bool json);

}  // namespace farside::check
