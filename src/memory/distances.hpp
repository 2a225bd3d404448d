#pragma once

#include <optional>
#include <vector>

#include "memory/key.hpp"
#include "os/device_map.hpp"
#include "transport/rails.hpp"

namespace farside {

// Estimates the way from memory to each rail, from the links' speeds and what lies between. The
// figures are for ranking rails, and are no measurement.
class Distances {
  public:
    // Unless it is to `locate` them in this machine, all rails are equally near.
    explicit Distances(RailList rails, bool locate = true);

    // By rail.
    std::vector<Distance> from(os::Bytes range, const RegionOptions& options) const;
    // From host memory near the thread that made this.
    const std::vector<Distance>& from_home() const { return from_home_; }

    // The NICs on which memory at those distances is registered: the nearest, or else the `chosen`.
    // Others are added so that there are two, in case one fails, and one on each subnet.
    RailSet nics_for(std::span<const Distance> distances, const RegionOptions& options,
                     const RailSet& chosen = {}) const;

  private:
    RailList rails_;
    std::optional<os::DeviceMap> map_;  // slow to load, so only where there is a choice
    std::vector<os::DeviceMap::Place> nics_;
    std::vector<Distance> from_home_;
};

Distance estimate(const RailInfo& rail, MemoryType type, os::Proximity proximity);

}  // namespace farside
