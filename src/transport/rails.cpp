#include "transport/rails.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "os/net/interfaces.hpp"
#include "transport/ofi/discovery.hpp"
#include "transport/shm/local_endpoint.hpp"
#include "transport/tcp/discovery.hpp"

namespace farside {
namespace {

// Returns whether libfabric is to carry the traffic between hosts.
bool try_libfabric(const Settings& settings, Rails& rails) {
    const bool asked_for = settings.transport == Transport::ofi;
    const std::size_t before = rails.open.size();
    try {
        ofi::discover(settings, !asked_for && settings.provider.empty(), rails);
    } catch (const Error& error) {
        if (rails.libfabric.empty()) rails.libfabric = error.what();
        // Without libfabric, FI_PROVIDER is meant for some other program.
        if (asked_for || !rails.providers.empty()) throw;
    }
    if (rails.open.size() != before) return true;
    const std::string unused = os::find_active_rdma_device();
    if (!unused.empty() && rails.shortfall.empty() && settings.rails.empty() &&
        settings.provider.empty()) {
        rails.shortfall = fmt::format(
            "traffic between hosts goes by TCP, since no libfabric here drives the RDMA NIC {}; "
            "install one that does (see `farside info`), or set FARSIDE_TRANSPORT=tcp",
            unused);
    }
    return false;
}

}  // namespace

bool RailName::matches(const std::string& pattern) const {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           ::fnmatch(pattern.c_str(), (name + "@" + fabric).c_str(), 0) == 0;
}

bool RailName::is_allowed_by(const Settings& settings) const {
    return settings.rails.empty() ||
           std::ranges::any_of(settings.rails,
                               [&](const std::string& each) { return matches(each); });
}

std::string_view objection_to_gda(RailList rails) {
    const auto lends = [](const auto& rail) { return rail->info().lends_queues; };
    const auto serves = [&](const auto& rail) { return lends(rail) && rail->info().takes_cuda; };
    if (std::ranges::any_of(rails, serves)) return "";
    return std::ranges::any_of(rails, lends)
               ? "no EFA reaches GPU memory, which needs a libfabric built with CUDA"
               : "no rail lends its queues, which needs EFA's fabric efa-direct and libfabric 2.3";
}

void check_rail_names(const Settings& settings, std::span<const RailName> all) {
    for (const std::string& pattern : settings.rails) {
        const auto matches = [&](const RailName& each) { return each.matches(pattern); };
        if (all.empty() || std::ranges::any_of(all, matches)) continue;
        std::set<std::string> names;
        for (const RailName& each : all) names.insert(each.name);
        throw Error("FARSIDE_RAILS names {:?}, which is no rail here; choose from {}", pattern,
                    fmt::join(names, ", "));
    }
}

Rails Rails::discover(const Settings& settings) {
    Rails rails;
    rails.candidates.push_back({"shm", "shm", "this host", ""});
    if (settings.network_only) {
        rails.candidates.back().objection = "FARSIDE_TRANSPORT asks for the network";
    } else {
        rails.open.push_back(std::make_unique<shm::LocalDomain>());
    }
    const bool only_shm = settings.transport == Transport::shm;
    const bool only_tcp = settings.transport == Transport::tcp;
    if (only_shm || only_tcp)
        rails.libfabric =
            fmt::format("not loaded, because FARSIDE_TRANSPORT is {}", only_shm ? "shm" : "tcp");
    try {
        if (!only_shm && (only_tcp || !try_libfabric(settings, rails)))
            tcp::discover(settings, rails);
    } catch (const Error& error) {
        const bool asked_for = settings.network_only || !settings.rails.empty() || settings.ports ||
                               !settings.advertised.empty() || !settings.provider.empty();
        if (asked_for) rails.failure = error.status();
    }
    return rails;
}

}  // namespace farside
