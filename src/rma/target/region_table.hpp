#pragma once

#include <memory>
#include <unordered_map>

#include "memory/region.hpp"

namespace farside::rma {

// Regions by their ids. Revoking one waits for whoever holds it.
class RegionTable {
  public:
    void add(const std::shared_ptr<const LocalRegion>& region) {
        by_id_[region->key.region] = region;
    }
    void remove(std::uint64_t id) {
        by_id_.erase(id);
        latest_ = nullptr;
    }

    // Null if there is none.
    [[gnu::always_inline]] const LocalRegion* find(std::uint64_t id) const {
        return latest_ != nullptr && latest_->key.region == id ? latest_ : look_up(id);
    }
    // For one that is there.
    const std::shared_ptr<const LocalRegion>& hold(std::uint64_t id) const { return by_id_.at(id); }

  private:
    [[gnu::noinline]] const LocalRegion* look_up(std::uint64_t id) const {
        const auto found = by_id_.find(id);
        return found == by_id_.end() ? nullptr : latest_ = found->second.get();
    }

    std::unordered_map<std::uint64_t, std::shared_ptr<const LocalRegion>> by_id_;
    mutable const LocalRegion* latest_ = nullptr;
};

}  // namespace farside::rma
