#pragma once

#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace farside::os {

// The system's numbers for some hardware threads.
using CpuSet = std::vector<int>;

// The part of the machine that this process may run on.
class Topology {
  public:
    Topology();

    int cores() const;
    int hardware_threads() const;

    // Those of one kind, such as "socket", "numa" or "l3cache". Without any, the whole is one.
    std::vector<CpuSet> parts(const std::string& kind) const;

    // Divides it evenly, neighbours together. Shares overlap only when threads are too few.
    std::vector<CpuSet> divide(int shares) const;

    // Binds the calling thread.
    void bind(const CpuSet& cpus) const;

  private:
    std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace farside::os
