#include "os/device_map.hpp"

#include <hwloc.h>

#include <algorithm>

#include "base/error.hpp"

namespace farside::os {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

hwloc_topology_t create_bare_topology() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) throw_errno("start hwloc");
    return topology;
}

// Servers also have a display controller that is no GPU.
bool is_gpu(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
    constexpr unsigned display = 0x0300;
    constexpr unsigned three_dimensional = 0x0302;
    constexpr unsigned nvidia = 0x10de;
    return device.class_id == three_dimensional ||
           (device.class_id == display && device.vendor_id == nvidia);
}

// hwloc's own function for this does not take devices.
DeviceMap::Place common_ancestor(DeviceMap::Place one, DeviceMap::Place other) {
    for (; one != nullptr; one = one->parent) {
        for (DeviceMap::Place above = other; above != nullptr; above = above->parent) {
            if (above == one) return one;
        }
    }
    return nullptr;
}

hwloc_const_nodeset_t nodes_near(DeviceMap::Place place) {
    while (place->nodeset == nullptr) place = place->parent;
    return place->nodeset;
}

}  // namespace

DeviceMap::DeviceMap() : topology_(create_bare_topology(), hwloc_topology_destroy) {
    hwloc_topology_set_io_types_filter(topology_.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    // These would start GPU drivers, connect to a display, or repeat what sysfs says and leak.
    for (const char* component : {"opencl", "cuda", "nvml", "rsmi", "levelzero", "gl", "pci"}) {
        hwloc_topology_set_components(topology_.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      component);
    }
    if (hwloc_topology_load(topology_.get()) != 0) throw_errno("read this machine's devices");
}

DeviceMap::Place DeviceMap::of_device(const std::string& pci_address,
                                      const std::string& name) const {
    if (const Place place = hwloc_get_pcidev_by_busidstring(topology_.get(), pci_address.c_str())) {
        return place;
    }
    for (hwloc_obj_t device = nullptr;
         (device = hwloc_get_next_osdev(topology_.get(), device)) != nullptr;) {
        if (device->name != nullptr && name == device->name) return device;
    }
    return nullptr;
}

DeviceMap::Gpus DeviceMap::nearest_to(Place nic) const {
    for (Place above = nic; above != nullptr; above = above->parent) {
        std::size_t count = 0;
        for (hwloc_obj_t device = nullptr;
             (device = hwloc_get_next_pcidev(topology_.get(), device)) != nullptr;) {
            if (is_gpu(device->attr->pcidev) && common_ancestor(above, device) == above) ++count;
        }
        if (count != 0) return {above, count};
    }
    return {};
}

DeviceMap::Place DeviceMap::of_memory(Bytes range) const {
    const Bitmap nodes(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (!range.empty()) {
        hwloc_get_area_memlocation(topology_.get(), &range[range.size() / 2], 1, nodes.get(),
                                   HWLOC_MEMBIND_BYNODESET);
    }
    const Bitmap cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (hwloc_bitmap_iszero(nodes.get()) != 0 &&
        hwloc_get_cpubind(topology_.get(), cpus.get(), HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_cpuset_to_nodeset(topology_.get(), cpus.get(), nodes.get());
    }
    // Pinning will make its pages, beside the processor that does it.
    if (hwloc_bitmap_weight(nodes.get()) != 1 && !range.empty() &&
        hwloc_get_last_cpu_location(topology_.get(), cpus.get(), HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_cpuset_to_nodeset(topology_.get(), cpus.get(), nodes.get());
    }
    if (hwloc_bitmap_weight(nodes.get()) != 1) return nullptr;
    return hwloc_get_numanode_obj_by_os_index(
        topology_.get(), static_cast<unsigned>(hwloc_bitmap_first(nodes.get())));
}

// NOLINTNEXTLINE(*-to-static): places mean nothing without their map
Proximity DeviceMap::between(Place memory, Place nic) const {
    const Place common = common_ancestor(memory, nic);
    if (common == nullptr) return Proximity::same_node;
    if (common->type == HWLOC_OBJ_BRIDGE) {
        return common->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI
                   ? Proximity::same_switch
                   : Proximity::same_host_bridge;
    }
    return hwloc_bitmap_intersects(nodes_near(memory), nodes_near(nic)) != 0
               ? Proximity::same_node
               : Proximity::other_node;
}

}  // namespace farside::os
