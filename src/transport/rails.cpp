#include "transport/rails.hpp"

#include "base/error.hpp"
#include "transport/ofi/discovery.hpp"
#include "transport/shm/local_endpoint.hpp"

namespace farside {

Rails Rails::discover(const Settings& settings) {
    Rails rails;
    rails.candidates.push_back({"shm", "shm", "this host", ""});
    if (settings.transport == Transport::ofi) {
        rails.candidates.back().objection = "FARSIDE_TRANSPORT is ofi";
    } else {
        rails.open.push_back(std::make_unique<shm::LocalDomain>());
    }
    if (settings.transport == Transport::shm) {
        rails.libfabric = "not loaded, because FARSIDE_TRANSPORT is shm";
        return rails;
    }
    try {
        ofi::discover(settings, rails);
    } catch (const Error& error) {
        if (rails.libfabric.empty()) rails.libfabric = error.what();
        const bool asked_for = settings.transport == Transport::ofi || !settings.rails.empty() ||
                               (!settings.provider.empty() && !rails.providers.empty());
        if (asked_for) rails.failure = error.status();
    }
    return rails;
}

}  // namespace farside
