#pragma once

#include <atomic>
#include <cstdint>
#include <map>

#include "os/memory/mapping.hpp"

namespace farside {

struct LocalRegion;

// The regions that are not host memory. A local buffer is taken to be host memory unless it
// touches one.
class DeviceRegions {
  public:
    // Both ignore other regions.
    void add(const LocalRegion& region);
    void remove(const LocalRegion& region);

    // Only this may run beside the others.
    bool any() const { return any_.load(); }
    // The region that holds the buffer, or null for host memory. Throws if it lies partly in one.
    const LocalRegion* find(os::Bytes buffer) const;

  private:
    std::multimap<std::uintptr_t, const LocalRegion*> by_start_;
    std::size_t longest_ = 0;
    std::atomic<bool> any_ = false;
};

}  // namespace farside
