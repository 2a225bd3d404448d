#include "memory/distances.hpp"

#include "gpu/cuda.hpp"

#include <algorithm>
#include <array>

namespace farside {
namespace {

bool is_nic(const std::unique_ptr<Domain>& rail) {
    return !rail->info().within_host && !rail->info().address.ip.is_loopback();
}

}  // namespace

Distances::Distances(RailList rails, bool locate) : rails_(rails) {
    if (locate && std::ranges::count_if(rails, is_nic) > 1) {
        map_.emplace();
        for (const std::unique_ptr<Domain>& rail : rails) {
            nics_.push_back(map_->of_device(rail->info().pci_address, rail->info().address.name));
        }
    }
    from_home_ = from({}, {});
}

std::vector<Distance> Distances::from(os::Bytes range, const RegionOptions& options) const {
    os::DeviceMap::Place place = nullptr;
    if (map_) {
        place = options.type == MemoryType::cuda
                    ? map_->of_device(gpu::pci_address_of(options.device), "")
                    : map_->of_memory(range);
    }
    std::vector<Distance> distances;
    distances.reserve(rails_.size());
    for (std::size_t i = 0; i < rails_.size(); ++i) {
        distances.push_back(
            estimate(rails_[i]->info(), options.type,
                     map_ ? map_->between(place, nics_[i]) : os::Proximity::same_node));
    }
    return distances;
}

RailSet Distances::nics_for(std::span<const Distance> distances, const RegionOptions& options,
                            const RailSet& chosen) const {
    std::vector<std::size_t> nearest_first;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        const RailInfo& info = rails_[rail]->info();
        if (info.pins && info.takes(options)) nearest_first.push_back(rail);
    }
    const auto rank = [&](std::size_t rail) {
        return chosen[rail] ? 0 : distances[rail].latency_ns;
    };
    std::ranges::sort(nearest_first, {},
                      [&](std::size_t rail) { return std::pair(rank(rail), rail); });
    RailSet nics;
    std::vector<os::IpAddress> subnets;
    for (const std::size_t rail : nearest_first) {
        const os::IpAddress subnet = rails_[rail]->info().address.ip.subnet();
        nics[rail] = rank(rail) == rank(nearest_first[0]) || nics.count() < 2 ||
                     std::ranges::count(subnets, subnet) == 0;
        subnets.push_back(subnet);
    }
    return nics;
}

Distance estimate(const RailInfo& rail, MemoryType type, os::Proximity proximity) {
    struct Cost {
        std::uint32_t extra_ns;
        std::uint32_t percent;
    };
    // By proximity. Traffic between two devices slows at every bridge that it crosses.
    constexpr std::array<Cost, 4> from_gpu{{{0, 100}, {200, 70}, {400, 50}, {900, 25}}};
    constexpr std::array<Cost, 4> from_host{{{0, 100}, {0, 100}, {0, 100}, {500, 50}}};
    const Cost cost =
        (type == MemoryType::cuda ? from_gpu : from_host).at(static_cast<std::size_t>(proximity));
    return {rail.latency_ns + cost.extra_ns, rail.megabytes_per_second * cost.percent / 100};
}

}  // namespace farside
