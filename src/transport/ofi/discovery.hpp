#pragma once

#include "base/settings.hpp"
#include "transport/rails.hpp"

namespace farside::ofi {

// Opens the NICs of the best provider, and notes why it leaves the others. Throws if none opens.
void discover(const Settings& settings, Rails& rails);

}  // namespace farside::ofi
