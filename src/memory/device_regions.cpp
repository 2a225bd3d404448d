#include "memory/device_regions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "memory/region.hpp"

namespace farside {

void DeviceRegions::add(const LocalRegion& region) {
    if (region.key.in_host_memory() || region.range.data() == nullptr || region.range.empty())
        return;
    by_start_.emplace(os::start_of(region.range), &region);
    longest_ = std::max(longest_, region.range.size());
    any_ = true;
}

void DeviceRegions::remove(const LocalRegion& region) {
    std::erase_if(by_start_, [&](const auto& entry) { return entry.second == &region; });
    any_ = !by_start_.empty();
}

const LocalRegion* DeviceRegions::find(os::Bytes buffer) const {
    const std::uintptr_t start = os::start_of(buffer);
    bool touches = false;
    for (auto entry = by_start_.lower_bound(start - std::min(start, longest_));
         entry != by_start_.end() && entry->first < os::end_of(buffer); ++entry) {
        if (os::contains(entry->second->range, buffer)) return entry->second;
        touches = touches || os::end_of(entry->second->range) > start;
    }
    if (!touches) return nullptr;
    throw Error("{} bytes at {} lie only partly in a device's region; register all of them as one",
                buffer.size(), fmt::ptr(buffer.data()));
}

}  // namespace farside
