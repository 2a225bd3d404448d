#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_set>

#include "base/error.hpp"
#include "os/identity.hpp"

namespace farside::ofi {

// Keys for providers that have us choose them: distinct, and as hard to guess as their width
// allows.
class KeyPool {
  public:
    // All ones means "no key" to libfabric, so the top bit of a full word stays clear.
    explicit KeyPool(std::size_t key_bytes)
        : mask_(key_bytes == 0 || key_bytes >= 8 ? UINT64_MAX >> 1 : (1ULL << 8 * key_bytes) - 1) {}

    std::uint64_t take() {
        if (taken_.size() > mask_) {
            throw Error(Fault::no_resources, "all of its {} keys are in use; destroy some regions",
                        taken_.size());
        }
        std::uint64_t key = os::random_number() & mask_;
        while (!taken_.insert(key).second) key = (key + 1) & mask_;
        return key;
    }
    void give_back(std::uint64_t key) { taken_.erase(key); }

  private:
    std::uint64_t mask_;
    std::unordered_set<std::uint64_t> taken_;
};

}  // namespace farside::ofi
