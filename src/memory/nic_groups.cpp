#include "memory/nic_groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace farside {

std::string pci_path_of(const RailInfo& rail) {
    const std::string& name = rail.address.name;
    for (const std::string& link :
         {fmt::format("/sys/class/net/{}/device", name),
          fmt::format("/sys/class/infiniband/{}/device", name),
          rail.pci_address.empty() ? "" : "/sys/bus/pci/devices/" + rail.pci_address}) {
        std::error_code missing;
        const std::filesystem::path path = std::filesystem::canonical(link, missing);
        if (!missing) return path;
    }
    return "";
}

std::vector<RailSet> group_by_gpu(RailList rails, const os::DeviceMap& map) {
    struct Cluster {
        os::DeviceMap::Gpus gpus;
        std::vector<std::size_t> rails;
    };
    std::vector<Cluster> clusters;
    RailSet virtual_ones;
    RailSet loopbacks;
    for (std::size_t i = 0; i < rails.size(); ++i) {
        const RailInfo& rail = rails[i]->info();
        const os::DeviceMap::Place place = map.of_device(rail.pci_address, rail.address.name);
        if (place == nullptr && rail.pci_address.empty() && pci_path_of(rail).empty()) {
            (rail.address.ip.is_loopback() ? loopbacks : virtual_ones).set(i);
            continue;
        }
        const os::DeviceMap::Gpus gpus = map.nearest_to(place);
        auto cluster = std::ranges::find(clusters, gpus.under,
                                         [](const Cluster& each) { return each.gpus.under; });
        if (cluster == clusters.end()) cluster = clusters.insert(cluster, {gpus, {}});
        cluster->rails.push_back(i);
    }
    if (clusters.empty()) return {virtual_ones.any() ? virtual_ones : loopbacks};

    std::vector<RailSet> groups;
    for (const auto& [gpus, members] : clusters) {
        const std::size_t first = groups.size();
        const std::size_t count = std::clamp<std::size_t>(gpus.count, 1, members.size());
        groups.resize(first + count);
        for (std::size_t i = 0; i < members.size(); ++i)
            groups[first + (i * count / members.size())].set(members[i]);
    }
    return groups;
}

std::vector<RailSet> group_for_workers(RailList rails) {
    constexpr std::size_t most_nics = 4;
    const auto is_nic = [](const std::unique_ptr<Domain>& rail) {
        return !rail->info().pci_address.empty() || !pci_path_of(rail->info()).empty();
    };
    RailSet rest = ~RailSet() >> (most_rails - rails.size());
    if (std::ranges::count_if(rails, is_nic) < 2) return {rest};

    const os::DeviceMap map;
    std::vector<RailSet> workers;
    for (const RailSet& group : group_by_gpu(rails, map)) {
        std::vector<std::pair<os::DeviceMap::Place, RailSet>> parts;
        for (std::size_t rail = 0; rail < rails.size(); ++rail) {
            if (!group[rail]) continue;
            const RailInfo& info = rails[rail]->info();
            const os::DeviceMap::Place place = map.of_device(info.pci_address, info.address.name);
            auto part = std::ranges::find_if(parts, [&](const auto& each) {
                return each.second.count() < most_nics &&
                       map.between(each.first, place) != os::Proximity::other_node;
            });
            if (part == parts.end()) part = parts.insert(part, {place, {}});
            part->second.set(rail);
        }
        for (const auto& [place, part] : parts) workers.push_back(part);
        rest &= ~group;
    }
    workers[0] |= rest;
    return workers;
}

}  // namespace farside
