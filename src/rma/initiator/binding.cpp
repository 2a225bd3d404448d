#include "rma/initiator/binding.hpp"

namespace farside::rma {

const Route& Binding::find_route(Routes& all, const Route::Origin& origin) {
    constexpr std::size_t most_routes = 32;
    if (std::exchange(routes_found_at, all.changes()) != all.changes()) routes.clear();
    const auto known =
        std::ranges::find(routes, origin.id(), &std::pair<std::uint64_t, Route>::first);
    if (known != routes.end()) {
        routes.splice(routes.begin(), routes, known);
    } else {
        if (routes.size() == most_routes) routes.pop_back();
        routes.emplace_front(origin.id(), all.find(key, origin));
    }
    return routes.front().second;
}

}  // namespace farside::rma
