#include "os/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "base/error.hpp"

namespace farside::os {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

hwloc_topology_t create_topology() {
    // hwloc's plugins find devices. Loading them (OpenCL, X11, XML) would dominate start-up.
    constexpr const char* plugins = "HWLOC_PLUGINS_PATH";
    const bool ours = std::getenv(plugins) == nullptr && ::setenv(plugins, "", 0) == 0;
    hwloc_topology_t topology = nullptr;
    const int result = hwloc_topology_init(&topology);
    if (ours) ::unsetenv(plugins);
    if (result != 0) throw_errno("start hwloc");
    return topology;
}

CpuSet cpus_in(hwloc_const_cpuset_t bitmap) {
    CpuSet cpus;
    for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0; cpu = hwloc_bitmap_next(bitmap, cpu))
        cpus.push_back(cpu);
    return cpus;
}

}  // namespace

Topology::Topology() : topology_(create_topology(), hwloc_topology_destroy) {
    if (hwloc_topology_load(topology_.get()) != 0) throw_errno("read this machine's topology");
    const Bitmap allowed(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (hwloc_get_cpubind(topology_.get(), allowed.get(), HWLOC_CPUBIND_PROCESS) != 0 ||
        hwloc_topology_restrict(topology_.get(), allowed.get(), 0) != 0) {
        throw_errno("find the cores that this process may use");
    }
}

int Topology::cores() const {
    const int cores = hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_CORE);
    return cores > 0 ? cores : hardware_threads();
}

int Topology::hardware_threads() const {
    return hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_PU);
}

std::vector<CpuSet> Topology::parts(const std::string& kind) const {
    hwloc_obj_type_t type = HWLOC_OBJ_PU;
    hwloc_type_sscanf(kind.c_str(), &type, nullptr, 0);  // it does not know "hwthread"
    std::vector<CpuSet> sets;
    for (hwloc_obj_t part = nullptr;
         (part = hwloc_get_next_obj_by_type(topology_.get(), type, part)) != nullptr;) {
        if (hwloc_bitmap_iszero(part->cpuset) == 0) sets.push_back(cpus_in(part->cpuset));
    }
    return sets.empty() ? divide(1) : sets;
}

std::vector<CpuSet> Topology::divide(int shares) const {
    hwloc_obj_t root = hwloc_get_root_obj(topology_.get());
    std::vector<hwloc_cpuset_t> bitmaps(static_cast<std::size_t>(shares));
    if (hwloc_distrib(topology_.get(), &root, 1, bitmaps.data(), static_cast<unsigned>(shares),
                      INT_MAX, 0) != 0) {
        throw_errno("divide the cores");
    }
    std::vector<CpuSet> sets;
    for (hwloc_cpuset_t bitmap : bitmaps) {
        const Bitmap owner(bitmap, hwloc_bitmap_free);
        sets.push_back(cpus_in(bitmap));
    }
    return sets;
}

void Topology::bind(const CpuSet& cpus) const {
    const Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    for (const int cpu : cpus) hwloc_bitmap_set(bitmap.get(), static_cast<unsigned>(cpu));
    if (hwloc_set_cpubind(topology_.get(), bitmap.get(), HWLOC_CPUBIND_THREAD) != 0) {
        throw_errno("bind to its cores (try --bind-to none)");
    }
}

}  // namespace farside::os
