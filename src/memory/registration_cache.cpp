#include "memory/registration_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/page_map.hpp"
#include "transport/operations.hpp"

namespace farside {
namespace {

constexpr std::size_t most_kept = 64;
constexpr std::size_t most_kept_bytes = GiB;

class Unlocked {
  public:
    explicit Unlocked(std::mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { mutex_.lock(); }

  private:
    std::mutex& mutex_;
};

bool is_current(const Registration& registration) {
    return registration.vouched_for || (registration.watch && registration.watch->intact());
}

// Rails that pin nothing would accept the range, and crash when a peer uses it.
bool check_writable(os::Bytes range, Rights rights) {
    const os::Protection protection = os::surroundings_of(range).least;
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

Registration describe(os::Bytes range, Rights rights, bool writable) {
    return {range, rights, writable, false, nullptr, {}, {}};
}

}  // namespace

RegistrationCache::RegistrationCache(RailList rails, std::mutex& engine_mutex)
    : rails_(rails),
      engine_mutex_(engine_mutex),
      worth_sharing_(std::ranges::any_of(rails, [](const auto& rail) {
          return rail->info().pins || rail->info().needs_descriptors;
      })) {}

template <typename Suits>
std::shared_ptr<Registration> RegistrationCache::find(os::Bytes range, Suits suits) const {
    const std::uintptr_t start = os::start_of(range);
    const auto first = by_start_.lower_bound(start - std::min(start, longest_));
    for (auto entry = by_start_.upper_bound(start); entry != first;) {
        std::shared_ptr<Registration> found = (--entry)->second.lock();
        if (found && os::contains(found->range, range) && suits(*found) && is_current(*found)) {
            return found;
        }
    }
    return nullptr;
}

std::shared_ptr<Registration> RegistrationCache::for_region(os::Bytes range,
                                                            const RegionOptions& options) {
    // Nothing tells us when a device's memory is freed, so it is never shared.
    if (options.type != MemoryType::host || options.dma_buf) {
        return add(describe(range, options.rights, true), options, Locking::let_go);
    }
    const auto suits = [&](const Registration& found) { return found.rights == options.rights; };
    if (auto found = find(range, suits)) return found;
    const bool writable = check_writable(range, options.rights);
    Registration wanted = describe(range, options.rights, writable);
    if (worth_sharing_) wanted.watch = os::UnmapWatch::start(os::pages_around(range));
    try {
        return add(std::move(wanted), options, Locking::let_go);
    } catch (const Error& error) {
        // The verbs provider pins everything for writing, whatever it is asked for.
        if (writable || error.fault() != Fault::unsupported) throw;
        return nullptr;
    }
}

std::shared_ptr<Registration> RegistrationCache::for_lasting_region(os::Bytes range,
                                                                    const RegionOptions& options) {
    if ((options.type == MemoryType::host && !options.dma_buf) || range.data() == nullptr)
        return for_region(range, options);
    std::erase_if(on_devices_, [](const auto& entry) { return entry.second.expired(); });
    const std::tuple name(os::start_of(range), range.size(), options.rights,
                          options.dma_buf.has_value());
    std::shared_ptr<Registration> registration = on_devices_[name].lock();
    if (!registration) registration = for_region(range, options);
    on_devices_[name] = registration;
    return registration;
}

std::shared_ptr<Registration> RegistrationCache::for_own_memory(os::Bytes range, Rights rights) {
    Registration wanted = describe(range, rights, true);
    wanted.vouched_for = worth_sharing_;
    return add(std::move(wanted), {rights}, Locking::let_go);
}

std::shared_ptr<Registration> RegistrationCache::for_buffer(os::Bytes range, bool writable) {
    auto found = find(range, [&](const Registration& each) { return each.writable || !writable; });
    if (!found) {
        Registration wanted = describe(os::pages_around(range), Rights::none, writable);
        wanted.watch = os::UnmapWatch::start(wanted.range);
        found = add(std::move(wanted), {Rights::none}, Locking::keep);
    }
    // One that peers have a key to must end with its regions.
    if (found->rights == Rights::none && found->watch) keep(found);
    return found;
}

std::shared_ptr<Registration> RegistrationCache::add(Registration wanted,
                                                     const RegionOptions& options,
                                                     Locking locking) {
    std::erase_if(kept_, [](const auto& kept) { return !is_current(*kept); });
    std::erase_if(by_start_, [](const auto& entry) { return entry.second.expired(); });
    try {
        register_on_rails(wanted, options, locking);
    } catch (const Error&) {
        if (kept_.empty()) throw;
        kept_.clear();  // they count against the same limits
        register_on_rails(wanted, options, locking);
    }
    auto registration = std::make_shared<Registration>(std::move(wanted));
    if (registration->vouched_for || registration->watch) {
        by_start_.emplace(os::start_of(registration->range), registration);
        longest_ = std::max(longest_, registration->range.size());
    }
    return registration;
}

void RegistrationCache::register_on_rails(Registration& registration, const RegionOptions& options,
                                          Locking locking) const {
    std::vector<std::unique_ptr<RailMemory>> on_rails(rails_.size());
    for (std::size_t i = 0; i < rails_.size(); ++i) {
        if (!rails_[i]->info().takes(options)) continue;
        std::optional<Unlocked> meanwhile;
        if (locking == Locking::let_go && rails_[i]->info().pins) meanwhile.emplace(engine_mutex_);
        on_rails[i] =
            rails_[i]->register_memory(registration.range, options, registration.writable);
    }
    const bool cpu_reaches = options.type == MemoryType::host && !options.dma_buf;
    if (!cpu_reaches && std::ranges::all_of(on_rails, std::logical_not())) {
        throw Error(Fault::unsupported,
                    "no rail takes {}; that needs RDMA, and a libfabric built with CUDA (1.20 or "
                    "later for a dma-buf); see `farside info`",
                    options.dma_buf ? "a dma-buf" : "CUDA memory");
    }
    registration.on_rails = std::move(on_rails);
}

void RegistrationCache::keep(std::shared_ptr<Registration> registration) {
    std::erase(kept_, registration);
    kept_.push_back(std::move(registration));
    std::size_t bytes = 0;
    for (const auto& kept : kept_) bytes += kept->range.size();
    while (kept_.size() > most_kept || bytes > most_kept_bytes) {
        bytes -= kept_.front()->range.size();
        kept_.pop_front();
    }
}

}  // namespace farside
