#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "memory/key.hpp"
#include "os/unmap_watch.hpp"
#include "transport/rails.hpp"

namespace farside {

// One range, on every rail that can take it.
struct Registration {
    os::Bytes range;
    Rights rights = Rights::none;
    bool writable = false;
    bool vouched_for = false;  // its owner keeps the pages, so they need no watch
    std::unique_ptr<os::UnmapWatch> watch;
    std::vector<std::unique_ptr<RailMemory>> on_rails;  // null where a rail cannot take it
    std::vector<Distance> distances;                    // by rail, if it is a device's
};

// Registers memory on all rails or on none, and shares a registration among the ranges inside it.
// Pages that have been unmapped since are never shared, and nor are pages that cannot be watched.
class RegistrationCache {
  public:
    // Callers hold `engine_mutex`. It is let go while a region is pinned, which can take minutes.
    RegistrationCache(RailList rails, std::mutex& engine_mutex);

    // For the program's memory. Only regions with equal rights share. Null for read-only memory
    // that a rail refuses, which peers then read in software.
    std::shared_ptr<Registration> for_region(os::Bytes range, const RegionOptions& options);
    // The same, if a device's memory is never freed before its regions.
    std::shared_ptr<Registration> for_lasting_region(os::Bytes range, const RegionOptions& options);
    // For Farside's own. Clear `vouched_for` before the pages go.
    std::shared_ptr<Registration> for_own_memory(os::Bytes range, Rights rights);
    // For the local side of a transfer. It stays for a while afterwards, since buffers are reused.
    std::shared_ptr<Registration> for_buffer(os::Bytes range, bool writable);

  private:
    enum class Locking : bool { keep, let_go };

    template <typename Suits>
    std::shared_ptr<Registration> find(os::Bytes range, Suits suits) const;
    std::shared_ptr<Registration> add(Registration wanted, const RegionOptions& options,
                                      Locking locking);
    void register_on_rails(Registration& registration, const RegionOptions& options,
                           Locking locking) const;
    void keep(std::shared_ptr<Registration> registration);

    RailList rails_;
    std::mutex& engine_mutex_;
    bool worth_sharing_;
    std::multimap<std::uintptr_t, std::weak_ptr<Registration>> by_start_;
    // By start, size, rights, and whether it is a dma-buf.
    std::map<std::tuple<std::uintptr_t, std::size_t, Rights, bool>, std::weak_ptr<Registration>>
        on_devices_;
    std::size_t longest_ = 0;
    std::deque<std::shared_ptr<Registration>> kept_;  // most recently used last
};

}  // namespace farside
