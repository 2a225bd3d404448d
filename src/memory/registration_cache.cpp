#include "memory/registration_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/operations.hpp"
#include "os/memory/protection.hpp"

namespace farside {
namespace {

constexpr std::size_t most_kept = 4096;
constexpr std::size_t most_kept_bytes = GiB;

// Rails that pin nothing would accept the range, and crash when a peer uses it.
bool check_writable(os::Bytes range, Rights rights) {
    const os::Protection protection = os::protection_of(range);
    if (protection == os::Protection::inaccessible) {
        throw Error("{} bytes at {} are not all mapped; check the address, size and memory type",
                    range.size(), fmt::ptr(range.data()));
    }
    if (protection == os::Protection::read_only && allows(rights, Rights::write)) {
        throw Error("the memory at {} is read-only; register it with Rights::read",
                    fmt::ptr(range.data()));
    }
    return protection == os::Protection::writable;
}

}  // namespace

RegistrationCache::RegistrationCache(RailList rails, Fallbacks& fallbacks)
    : rails_(rails),
      fallbacks_(fallbacks),
      worth_sharing_(std::ranges::any_of(rails, [](const auto& rail) {
          return rail->info().pins || rail->info().needs_descriptors;
      })) {}

template <typename Suits>
std::shared_ptr<Registration> RegistrationCache::find(os::Bytes range, Suits suits) {
    const std::uintptr_t start = os::start_of(range);
    const std::scoped_lock lock(mutex_);
    for (const auto& [bits, by_start] : shareable_) {
        const auto first = by_start.lower_bound(start - std::min(start, std::size_t{1} << bits));
        for (auto entry = by_start.upper_bound(start); entry != first;) {
            std::shared_ptr<Registration> found = (--entry)->second.lock();
            if (found && os::contains(found->range(), range) && suits(*found) &&
                !found->has_retired_keys() && found->is_current()) {
                return found;
            }
        }
    }
    return nullptr;
}

// The buffers that are kept count against the same limits.
template <typename Step>
auto RegistrationCache::making_room(Step step) {
    try {
        return step();
    } catch (const Error&) {
        if (!forget_buffers()) throw;
        return step();
    }
}

std::shared_ptr<Registration> RegistrationCache::for_region(os::Bytes range,
                                                            const RegionOptions& options,
                                                            const RailSet& nics) {
    // Nothing tells us when a device's memory is freed, so it is never shared.
    if (options.type != MemoryType::host || options.dma_buf)
        return add(range, options, nics, true, Assurance::none);
    const auto suits = [&](const Registration& found) {
        return found.rights() == options.rights && !found.is_private;
    };
    if (auto found = find(range, suits)) {
        making_room([&] { found->extend_to(nics); });
        return found;
    }
    const bool writable = check_writable(range, options.rights);
    try {
        return add(range, options, nics, writable,
                   worth_sharing_ ? Assurance::watched_or_private : Assurance::none);
    } catch (const Error& error) {
        // The verbs provider pins everything for writing, whatever it is asked for.
        if (writable || error.fault() != Fault::unsupported) throw;
        fallbacks_.warn(Fallbacks::region_is_copied,
                        "the NICs take no read-only memory, so peers read it in messages, which is "
                        "slower; map it writable");
        return nullptr;
    }
}

std::shared_ptr<Registration> RegistrationCache::for_lasting_region(os::Bytes range,
                                                                    const RegionOptions& options,
                                                                    const RailSet& nics) {
    if ((options.type == MemoryType::host && !options.dma_buf) || range.data() == nullptr)
        return for_region(range, options, nics);
    const std::tuple name(os::start_of(range), range.size(), options.rights,
                          options.dma_buf.has_value());
    std::unique_lock lock(mutex_);
    std::shared_ptr<Registration> registration = on_devices_[name].lock();
    lock.unlock();
    if (registration && !registration->has_retired_keys()) {
        making_room([&] { registration->extend_to(nics); });
        return registration;
    }
    registration = for_region(range, options, nics);
    lock.lock();
    on_devices_[name] = registration;
    return registration;
}

std::shared_ptr<Registration> RegistrationCache::for_own_memory(os::Bytes range, Rights rights,
                                                                const RailSet& nics) {
    return add(range, {rights}, nics, true,
               worth_sharing_ ? Assurance::vouched_for : Assurance::none);
}

std::shared_ptr<Registration> RegistrationCache::for_buffer(os::Bytes range, bool writable,
                                                            const RailSet& nics) {
    auto found =
        find(range, [&](const Registration& each) { return each.writable() || !writable; });
    if (!found) {
        found = find(range.first(1),
                     [](const Registration& each) { return each.vouched_for && !each.is_private; });
    }
    const bool is_new = !found;
    if (is_new) {
        found = add(os::pages_around(range), {Rights::none}, nics, writable, Assurance::watched);
    } else {
        making_room([&] { found->extend_to(nics); });
    }
    if (is_new && !found->watch) {
        fallbacks_.warn(
            Fallbacks::buffer_is_not_kept,
            "a buffer is registered anew for each transfer, which is slow, since it is "
            "shared, or userfaultfd is forbidden or another library's; register it as a region");
    }
    // One that peers have a key to must end with its regions.
    if (found->rights() == Rights::none && found->watch) keep(found, is_new);
    return found;
}

std::shared_ptr<Registration> RegistrationCache::add(os::Bytes range, const RegionOptions& options,
                                                     const RailSet& nics, bool writable,
                                                     Assurance assurance) {
    // First, so that no change goes unseen.
    const bool watches =
        assurance == Assurance::watched || assurance == Assurance::watched_or_private;
    auto watch = watches ? os::UnmapWatch::start(os::pages_around(range)) : nullptr;
    const std::shared_ptr<Registration> registration = making_room(
        [&] { return std::make_shared<Registration>(rails_, nics, range, options, writable); });
    registration->watch = std::move(watch);
    registration->is_private = assurance == Assurance::watched_or_private && !registration->watch;
    registration->vouched_for = assurance == Assurance::vouched_for || registration->is_private;
    index(registration);
    return registration;
}

// Entries that have expired are swept out rarely enough to cost each addition a constant time.
void RegistrationCache::index(const std::shared_ptr<Registration>& registration) {
    const std::scoped_lock lock(mutex_);
    if (registration->vouched_for || registration->watch) {
        const os::Bytes range = registration->range();
        shareable_[std::bit_width(range.size())].emplace(os::start_of(range), registration);
    }
    if (additions_until_sweep_-- != 0) return;
    const auto expired = [](const auto& entry) { return entry.second.expired(); };
    std::erase_if(on_devices_, expired);
    additions_until_sweep_ = on_devices_.size();
    for (auto& [bits, by_start] : shareable_) {
        std::erase_if(by_start, expired);
        additions_until_sweep_ += by_start.size();
    }
}

void RegistrationCache::keep(const std::shared_ptr<Registration>& registration, bool is_new) {
    Kept evicted;  // they are unpinned outside the lock
    const std::scoped_lock lock(mutex_);
    if (const auto known = places_.find(registration.get()); known != places_.end()) {
        kept_.splice(kept_.end(), kept_, known->second);
        return;
    }
    places_[registration.get()] = kept_.insert(kept_.end(), registration);
    kept_bytes_ += registration->range().size();
    const auto evict = [&](Kept::iterator each) {
        kept_bytes_ -= (*each)->range().size();
        places_.erase(each->get());
        evicted.splice(evicted.end(), kept_, each);
    };
    // Those whose pages have gone. Looking costs each new buffer about 64 questions to the kernel.
    if (is_new && buffers_until_sweep_-- == 0) {
        for (auto each = kept_.begin(); each != kept_.end();) {
            if (const auto current = each++; !(*current)->is_current()) evict(current);
        }
        buffers_until_sweep_ = kept_.size() / 64;
    }
    while (kept_.size() > most_kept || kept_bytes_ > most_kept_bytes) evict(kept_.begin());
}

bool RegistrationCache::forget_buffers() {
    std::unique_lock lock(mutex_);
    const auto forgotten = std::exchange(kept_, {});
    places_.clear();
    kept_bytes_ = 0;
    lock.unlock();
    return !forgotten.empty();
}

}  // namespace farside
