#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "base/fallbacks.hpp"
#include "memory/registration.hpp"

namespace farside {

// Registers memory, and shares a registration among the ranges inside it. Pages that have been
// unmapped since are never shared, and nor are pages that cannot be watched. Any thread may use it,
// and none waits while another pins.
class RegistrationCache {
  public:
    RegistrationCache(RailList rails, Fallbacks& fallbacks);

    // For the program's memory. Only regions with equal rights share. Null for read-only memory
    // that a rail refuses, which peers then read in software.
    std::shared_ptr<Registration> for_region(os::Bytes range, const RegionOptions& options,
                                             const RailSet& nics);
    // The same, if a device's memory is never freed before its regions.
    std::shared_ptr<Registration> for_lasting_region(os::Bytes range, const RegionOptions& options,
                                                     const RailSet& nics);
    // For Farside's own. Clear `vouched_for` before the pages go.
    std::shared_ptr<Registration> for_own_memory(os::Bytes range, Rights rights,
                                                 const RailSet& nics);
    // For the local side of a transfer. It stays for a while afterwards, since buffers are reused.
    // Of Farside's own memory it may have only the start, since a heap is registered in chunks.
    std::shared_ptr<Registration> for_buffer(os::Bytes range, bool writable, const RailSet& nics);

    // Lets go of the buffers that it keeps. Returns whether there were any.
    bool forget_buffers();

  private:
    enum class Assurance : std::uint8_t { none, watched, watched_or_private, vouched_for };
    using Kept = std::list<std::shared_ptr<Registration>>;
    using ByStart = std::multimap<std::uintptr_t, std::weak_ptr<Registration>>;

    template <typename Suits>
    std::shared_ptr<Registration> find(os::Bytes range, Suits suits);
    std::shared_ptr<Registration> add(os::Bytes range, const RegionOptions& options,
                                      const RailSet& nics, bool writable, Assurance assurance);
    template <typename Step>
    auto making_room(Step step);
    void index(const std::shared_ptr<Registration>& registration);
    void keep(const std::shared_ptr<Registration>& registration, bool is_new);

    RailList rails_;
    Fallbacks& fallbacks_;
    const bool worth_sharing_;
    std::mutex mutex_;
    // By the bits in their sizes, so that one long range does not lengthen every search.
    std::map<std::size_t, ByStart> shareable_;
    std::size_t additions_until_sweep_ = 0;
    // By start, size, rights, and whether it is a dma-buf.
    std::map<std::tuple<std::uintptr_t, std::size_t, Rights, bool>, std::weak_ptr<Registration>>
        on_devices_;
    Kept kept_;                                                       // most recently used last
    std::unordered_map<const Registration*, Kept::iterator> places_;  // in that
    std::size_t kept_bytes_ = 0;
    std::size_t buffers_until_sweep_ = 0;
};

}  // namespace farside
