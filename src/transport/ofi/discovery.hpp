#pragma once

#include "base/settings.hpp"
#include "transport/rails.hpp"

namespace farside::ofi {

// Opens the NICs of the best provider, and notes why it leaves the others. Throws if none opens.
// With `only_rdma`, finding none is no error.
void discover(const Settings& settings, bool only_rdma, Rails& rails);

}  // namespace farside::ofi
