#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "gpu/staging.hpp"
#include "memory/distances.hpp"
#include "memory/gpu_mapping.hpp"
#include "memory/key.hpp"
#include "memory/registration_cache.hpp"
#include "os/fd.hpp"
#include "os/memory/mapping.hpp"
#include "transport/shm/accumulator.hpp"

namespace farside {

// Memory that peers may reach, with the key that lets them.
struct LocalRegion {
    os::Bytes range;
    Key key;
    Blob packed_key;
    os::Mapping pages;  // if Farside allocated it
    os::Fd file;        // if peers may map it
    std::shared_ptr<Registration> registration;
    std::vector<Distance> distances;  // by rail
    Staging* staging = nullptr;       // if it is staged
    std::shared_ptr<void> window;
    GpuExport gpu_export;  // if peers on this host may map it
    bool keeps_pages = false;
    shm::ZoneLocks* zone_locks = nullptr;  // if it takes accumulates

    LocalRegion() = default;
    LocalRegion(const LocalRegion&) = delete;
    LocalRegion& operator=(const LocalRegion&) = delete;
    ~LocalRegion() {
        if (registration && (keeps_pages || registration->is_private))
            registration->vouched_for = false;
    }

    // What its key would say now. The registration's keys may have changed since it was packed.
    std::vector<Key::OnRail> current_rails() const;
};

// Makes one engine's regions, on any thread. Each call throws, and leaves nothing registered, on
// failure.
class Registrar {
  public:
    // `new_id` gives a number that nobody can guess.
    Registrar(std::uint64_t engine, RailList rails, Distances distances, Fallbacks& fallbacks,
              std::function<std::uint64_t()> new_id)
        : engine_(engine),
          rails_(rails),
          new_id_(std::move(new_id)),
          fallbacks_(fallbacks),
          cache_(rails, fallbacks),
          distances_(std::move(distances)) {}

    std::unique_ptr<LocalRegion> register_memory(os::Bytes range, const RegionOptions& options);
    // The same, if a device's memory is never freed before its regions. Equal ones then share.
    // It is for those `nics`, and not for the nearest.
    std::unique_ptr<LocalRegion> register_lasting(os::Bytes range, const RegionOptions& options,
                                                  const RailSet& nics);
    // GPU memory that the CPU copies for whoever has no NIC that reaches it, and for atomics.
    std::unique_ptr<LocalRegion> register_staged(os::Bytes range, const RegionOptions& options);
    // Zeroed memory that peers on this host can map.
    std::unique_ptr<LocalRegion> allocate(std::size_t size, Rights rights);
    // For writable memory whose pages the caller keeps for as long as the region lasts.
    std::unique_ptr<LocalRegion> register_own(os::Bytes range);
    // A region that no rail knows, so that it pins nothing. Peers reach it in software.
    std::unique_ptr<LocalRegion> leave_unregistered(os::Bytes range, Rights rights);

    RegistrationCache& cache() { return cache_; }
    const Distances& distances() const { return distances_; }

  private:
    std::unique_ptr<LocalRegion> start(os::Bytes range, const RegionOptions& options) const;
    RailSet nics_for(const LocalRegion& region, const RegionOptions& options) const {
        return distances_.nics_for(region.distances, options);
    }
    void try_to_register_on_gpu(LocalRegion& region, const RegionOptions& options);
    std::unique_ptr<LocalRegion> finish(std::unique_ptr<LocalRegion> region,
                                        const RegionOptions& options) const;

    std::uint64_t engine_;
    RailList rails_;
    std::function<std::uint64_t()> new_id_;
    Fallbacks& fallbacks_;
    RegistrationCache cache_;
    Distances distances_;
};

}  // namespace farside
