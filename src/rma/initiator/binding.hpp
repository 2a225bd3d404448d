#pragma once

#include <list>

#include "rma/remote_region.hpp"
#include "rma/routing/route.hpp"

namespace farside::rma {

// One worker's use of a remote region: its routes there, and its lease.
struct Binding {
    enum class Lease : std::uint8_t {
        none,
        asked,
        held,    // transfers may start
        ending,  // it goes back when the last of them has ended
    };

    Binding(Connection& its_connection, RemoteRegion& its_region)
        : connection(its_connection), region(its_region.shared_from_this()), key(region->key()) {}

    // Found once for each origin, until a lane changes.
    const Route& route(Routes& all, const Route::Origin& origin) {
        const bool is_current = routes_found_at == all.changes() && !routes.empty() &&
                                routes.front().first == origin.id();
        return is_current ? routes.front().second : find_route(all, origin);
    }
    const Route& find_route(Routes& all, const Route::Origin& origin);

    Connection& connection;
    std::shared_ptr<RemoteRegion> region;
    Key key;                // with the rails' latest keys
    std::size_t users = 1;  // the region's handle, requests, and a lease's part
    Status status;          // once this is a failure, it stays one

    std::list<std::pair<std::uint64_t, Route>> routes;  // by origin, the latest first
    std::uint64_t routes_found_at = 0;

    Lane* batch_lane = nullptr;  // as the route was when the last one left
    std::uint64_t batches_left_at = 0;

    Lease lease = Lease::none;
    std::uint64_t lease_id = 0;
    std::uint64_t gate = 0;
    std::size_t transfers = 0;    // under the lease
    std::size_t withdrawals = 0;  // no lease is asked for while one is under way
    bool cross_memory_forbidden = false;
    std::shared_ptr<GpuMapping> gpu_mapping;  // as the lease gave it
    bool gpu_mapping_refused = false;
    std::list<Binding>::iterator self;
};

}  // namespace farside::rma
