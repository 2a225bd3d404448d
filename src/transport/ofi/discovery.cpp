#include "transport/ofi/discovery.hpp"

#include <fmt/format.h>
#include <netinet/in.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "os/net/interfaces.hpp"
#include "transport/ofi/domain.hpp"

namespace farside::ofi {
namespace {

Info ask(const Libfabric& library, const fi_info* hints, std::uint64_t flags) {
    fi_info* list = nullptr;
    if (library.getinfo(library.api, nullptr, nullptr, flags, hints, &list) != 0) list = nullptr;
    return library.own(list);
}

// We ask for little, and accept every mode whose rules FabricEndpoint keeps.
Info ask_for_endpoints(const Libfabric& library, std::uint64_t more_capabilities) {
    const Info hints = library.own(library.dupinfo(nullptr));
    if (!hints) throw std::bad_alloc();
    hints->caps = FI_MSG | FI_RMA | more_capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM | FI_MR_RMA_EVENT;
    if (Info found = ask(library, hints.get(), 0)) return found;
    // Last, because some providers change their protocol when it is merely offered.
    hints->mode |= FI_MSG_PREFIX;
    return ask(library, hints.get(), 0);
}

struct Offer {
    const fi_info* info;
    std::size_t position = 0;  // in libfabric's list
    os::IpAddress ip;
    Candidate candidate;

    explicit Offer(const fi_info& offered)
        : info(&offered),
          ip(ip_of(offered)),
          candidate{offered.fabric_attr->prov_name, offered.domain_attr->name,
                    ip.empty() ? std::string("fabric ") + fabric() : ip.text(), ""} {}

    std::string fabric() const { return info->fabric_attr->name; }
    // Those that share it are one provider's view of different NICs.
    std::string group() const {
        const bool by_provider = !ip.empty() || info->addr_format == FI_SOCKADDR_IB;
        return by_provider ? candidate.provider : candidate.provider + ", " + candidate.detail;
    }
    bool is_same_as(const Offer& other) const {
        return group() == other.group() && ip == other.ip && candidate.name == other.candidate.name;
    }
    // Only hardware that reaches memory by itself needs the pages to exist.
    bool is_rdma() const { return (info->domain_attr->mr_mode & FI_MR_ALLOCATED) != 0; }

    RailName name() const { return {candidate.name, fabric()}; }
};

// Best first. Among equals libfabric's own order stands. It lists TCP without the RxM layer last,
// although a round trip takes a third less that way.
std::vector<Offer> rank(const fi_info* list) {
    std::vector<Offer> offers;
    for (; list != nullptr; list = list->next) {
        Offer offer(*list);
        offer.position = offers.size();
        const auto same = [&](const Offer& other) { return offer.is_same_as(other); };
        if (std::ranges::none_of(offers, same)) offers.push_back(std::move(offer));
    }
    std::ranges::sort(offers, {}, [](const Offer& offer) {
        const std::uint32_t protocol = offer.info->ep_attr->protocol;
        return std::tuple(!offer.is_rdma(), protocol == FI_PROTO_RXD, protocol != FI_PROTO_XNET,
                          offer.ip.bytes.size() == sizeof(in6_addr), offer.position);
    });
    return offers;
}

std::string objection_to(const Offer& offer, const Settings& settings) {
    if (offer.info->addr_format == FI_ADDR_STR && (offer.info->caps & FI_REMOTE_COMM) == 0) {
        return "it reaches only this host, which the shm rail does";
    }
    if (!offer.name().is_allowed_by(settings)) return "FARSIDE_RAILS does not name it";
    if (offer.ip.is_link_local_v6()) return "a link-local address means nothing on another host";
    return "";
}

// Asking for device memory can slow a provider down, so only RDMA is opened that way.
const fi_info& with_device_memory(const Offer& offer, const std::vector<Offer>& able) {
    const auto twin =
        std::ranges::find_if(able, [&](const Offer& other) { return offer.is_same_as(other); });
    return offer.is_rdma() && twin != able.end() ? *twin->info : *offer.info;
}

std::string preference_for(const Offer& chosen, const Offer& other) {
    return fmt::format("{} is preferred{}", chosen.group(),
                       chosen.is_rdma() && !other.is_rdma() ? ", as it has RDMA" : "");
}

// Empty unless one of the RDMA NICs that `failed` to open is not `used` by another address.
std::string shortfall_of(std::span<const Offer* const> failed, const std::set<std::string>& used) {
    std::set<std::string> lost;
    for (const Offer* offer : failed) {
        if (!used.contains(offer->candidate.name)) lost.insert(offer->candidate.name);
    }
    if (lost.empty()) return "";
    return fmt::format("{}, since {} cannot be opened: {}; see `farside info`",
                       used.empty()
                           ? "no RDMA NIC is used, and so traffic between hosts goes by TCP"
                           : fmt::format("only {} of {} RDMA NICs are used", used.size(),
                                         used.size() + lost.size()),
                       failed[0]->candidate.name, failed[0]->candidate.objection);
}

void open_best(const Libfabric& library, const Settings& settings, std::vector<Offer>& offers,
               Rails& rails) {
    const bool any_rdma = !offers.empty() && offers.front().is_rdma();
    const Info device_list = any_rdma ? ask_for_endpoints(library, FI_HMEM) : library.own(nullptr);
    const std::vector<Offer> able = rank(device_list.get());
    const Offer* first = nullptr;
    std::set<std::string> names;
    std::vector<const Offer*> failed;
    for (Offer& offer : offers) {
        std::string& objection = offer.candidate.objection = objection_to(offer, settings);
        if (!objection.empty()) continue;
        if (first != nullptr && first->group() != offer.group()) {
            objection = preference_for(*first, offer);
        } else if (names.contains(offer.candidate.name)) {
            objection = "another address of this NIC is in use";
        } else if (rails.open.size() == most_rails) {
            objection = "there are too many rails";
        }
        if (!objection.empty()) continue;
        try {
            rails.open.push_back(
                std::make_unique<FabricDomain>(library, with_device_memory(offer, able), settings));
            names.insert(offer.candidate.name);
            if (first == nullptr) first = &offer;
        } catch (const Error& error) {
            // Another address would have ports left, but not the peers.
            if (settings.ports && !offer.is_rdma()) throw;
            objection = error.what();
            if (offer.is_rdma()) failed.push_back(&offer);
        }
    }
    if (first == nullptr || !first->is_rdma()) names.clear();
    rails.shortfall = shortfall_of(failed, names);
}

// ofi_rxm would otherwise pin 2 MiB of buffers for each connection. Only its environment can tell
// it.
bool try_to_share_receive_queues() {
    constexpr std::array names{"FI_OFI_RXM_USE_SRX", "FI_OFI_RXM_MSG_RX_SIZE"};
    std::error_code missing;
    if (std::filesystem::is_empty(os::rdma_devices_folder(), missing) || missing ||
        std::ranges::any_of(names, [](const char* name) { return std::getenv(name) != nullptr; })) {
        return false;
    }
    return ::setenv(names[0], "1", 0) == 0 && ::setenv(names[1], "512", 0) == 0;
}

[[noreturn]] void refuse_for_lack_of_rails(const Settings& settings, const Rails& rails,
                                           const std::vector<Offer>& offers) {
    if (offers.empty() && !settings.provider.empty()) {
        throw Error(
            "FI_PROVIDER={:?} gives no reliable endpoint with RMA here; unset it, or choose from "
            "libfabric's providers: {}",
            settings.provider, fmt::join(rails.providers, ", "));
    }
    if (offers.empty()) {
        throw Error(Fault::unreachable,
                    "libfabric finds no network interface that is up; see `farside info`");
    }
    const auto wanted = std::ranges::find_if(
        offers, [&](const Offer& offer) { return objection_to(offer, settings).empty(); });
    const Candidate& best = (wanted == offers.end() ? offers.front() : *wanted).candidate;
    throw Error(Fault::no_resources,
                "no rail can be used, not even {} of {}: {}; see `farside info`", best.name,
                best.provider, best.objection);
}

}  // namespace

void discover(const Settings& settings, bool only_rdma, Rails& rails) {
    const Libfabric library(settings.libfabric);
    const bool shares_receives = try_to_share_receive_queues();
    rails.libfabric = fmt::format("{}.{}", FI_MAJOR(library.version), FI_MINOR(library.version));
    const Info providers = ask(library, nullptr, FI_PROV_ATTR_ONLY);
    for (const fi_info* each = providers.get(); each != nullptr; each = each->next) {
        rails.providers.emplace_back(each->fabric_attr->prov_name);
    }

    Info list = ask_for_endpoints(library, 0);
    std::vector<Offer> offers = rank(list.get());
    if (shares_receives && std::ranges::none_of(offers, &Offer::is_rdma)) {
        ::unsetenv("FI_OFI_RXM_USE_SRX");  // some NICs have no such queue
        list = ask_for_endpoints(library, 0);
        offers = rank(list.get());
    }
    std::vector<RailName> names;
    std::ranges::transform(offers, std::back_inserter(names), &Offer::name);
    if (only_rdma) std::erase_if(offers, [](const Offer& offer) { return !offer.is_rdma(); });
    const std::size_t before = rails.open.size();
    open_best(library, settings, offers, rails);
    for (const Offer& offer : offers) rails.candidates.push_back(offer.candidate);
    const auto is_named = [&](const Offer& offer) {
        return !settings.rails.empty() && offer.name().is_allowed_by(settings);
    };
    if (only_rdma && rails.open.size() == before && std::ranges::none_of(offers, is_named)) return;
    check_rail_names(settings, names);
    if (rails.open.size() == before) refuse_for_lack_of_rails(settings, rails, offers);
}

}  // namespace farside::ofi
