#pragma once

#include "transport/rails.hpp"

namespace farside::tcp {

// Adds a rail for each interface. Throws if there is none, or if the settings name one that is not
// there.
void discover(const Settings& settings, Rails& rails);

}  // namespace farside::tcp
