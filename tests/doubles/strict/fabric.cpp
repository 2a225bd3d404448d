// libfabric's exported functions: what the provider offers, and to whom.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "provider.hpp"

namespace strict {
namespace {

constexpr int own_keys = FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr std::array<Rules, 3> all_rules{{
    {"verbs", "verbs;ofi_rxm", FI_PROTO_RXM, 0, own_keys | FI_MR_VIRT_ADDR, 4, 4000, 60'000, 0,
     true},
    {"cxi", "cxi", FI_PROTO_CXI, 0, own_keys | FI_MR_ENDPOINT, 4, 100'000, 100'000, 0, true},
    {"prefix", "odd", FI_PROTO_UNSPEC, FI_CONTEXT | FI_MSG_PREFIX | FI_ASYNC_IOV,
     FI_MR_ALLOCATED | FI_MR_LOCAL, 2, 1000, 30'000, 40, false},
}};

// An fi_info with all that it points to.
struct Description : fi_info {
    fi_tx_attr transmit{};
    fi_rx_attr receive{};
    fi_ep_attr endpoint{};
    fi_domain_attr domain{};
    fi_fabric_attr fabric{};
    fid_nic card{};
    fi_bus_attr bus{};
    fi_link_attr link{};
    std::array<char, 16> fabric_name{};
    std::array<char, 16> domain_name{};

    Description* point_inwards() {
        next = nullptr;
        tx_attr = &transmit;
        rx_attr = &receive;
        ep_attr = &endpoint;
        domain_attr = &domain;
        fabric_attr = &fabric;
        nic = &card;
        card.bus_attr = &bus;
        card.link_attr = &link;
        fabric.name = fabric_name.data();
        domain.name = domain_name.data();
        return this;
    }
};

fi_info* describe(int nic, std::uint64_t capabilities, std::uint32_t api) {
    auto* const info = (new Description{})->point_inwards();
    info->caps = capabilities | FI_LOCAL_COMM | FI_REMOTE_COMM;
    info->mode = rules().mode;
    info->addr_format = FI_ADDR_EFA;
    info->transmit.size = send_queue;
    info->transmit.inject_size = inject_size;
    info->transmit.iov_limit = 1;
    info->domain.cq_data_size = 4;
    info->receive.size = receive_queue;
    info->endpoint.type = FI_EP_RDM;
    info->endpoint.protocol = rules().protocol;
    info->endpoint.max_msg_size = std::max(rules().max_send, rules().max_rma);
    info->endpoint.msg_prefix_size = rules().prefix;
    info->domain.mr_mode = rules().mr_mode | ((capabilities & FI_HMEM) != 0 ? FI_MR_HMEM : 0);
    info->domain.mr_key_size = rules().key_bytes;
    info->fabric.prov_name = const_cast<char*>(rules().provider);
    info->fabric.api_version = api;
    rules().name.copy(info->fabric_name.data(), info->fabric_name.size() - 1);
    std::snprintf(info->domain_name.data(), info->domain_name.size(), "nic%d", nic);
    info->bus = {FI_BUS_PCI, {{0, static_cast<std::uint8_t>(0x13 + (0x10 * nic)), 0, 0}}};
    info->link.speed = 100'000'000'000;
    return info;
}

bool can_serve(const fi_info& hints) {
    constexpr std::uint64_t lacking = FI_ATOMIC | FI_TAGGED | FI_FENCE | FI_RMA_EVENT;
    const int mr_mode = rules().mr_mode | ((hints.caps & FI_HMEM) != 0 ? FI_MR_HMEM : 0);
    return (hints.caps & lacking) == 0 && hints.tx_attr->msg_order == 0 &&
           hints.tx_attr->inject_size == 0 && (rules().mode & ~hints.mode) == 0 &&
           (mr_mode & ~hints.domain_attr->mr_mode) == 0;
}

fi_ops domain_basics = table<fi_ops>([](fi_ops& ops) {
    ops.close = [](fid* domain) {
        require(as<Domain>(domain).memories.empty(), "a domain outlives its registrations");
        delete &as<Domain>(domain);
        return 0;
    };
    ops.control = [](fid* domain, int command, void* value) {
        namespace later = farside::ofi::later;
        const bool is_of_keys = command == later::cxi_set_prov_key_cache;
        require(rules().is_cxi() && (is_of_keys || command == later::cxi_set_mr_match_events),
                "a provider gets only its own commands");
        auto& self = as<Domain>(domain);
        (is_of_keys ? self.caches_keys : self.counts_matches) = as<bool>(value);
        return 0;
    };
});

fi_ops_domain domain_operations = table<fi_ops_domain>([](fi_ops_domain& ops) {
    ops.av_open = open_av;
    ops.cq_open = open_cq;
    ops.endpoint = open_endpoint;
});

int open_domain(fid_fabric* /*fabric*/, fi_info* info, fid_domain** opened, void* /*context*/) {
    auto* const domain = new Domain{};
    domain->fid.ops = &domain_basics;
    domain->ops = &domain_operations;
    domain->mr = &memory_operations;
    domain->nic = std::string_view(info->domain_attr->name) == "nic1" ? 1 : 0;
    domain->takes_device_memory = (info->caps & FI_HMEM) != 0;
    *opened = domain;
    return 0;
}

int open_eq(fid_fabric* /*fabric*/, fi_eq_attr* /*attributes*/, fid_eq** eq, void* /*context*/) {
    static auto basics = table<fi_ops>([](fi_ops& ops) { ops.close = [](fid*) { return 0; }; });
    static auto operations = table<fi_ops_eq>([](fi_ops_eq& ops) {
        ops.read = [](fid_eq*, std::uint32_t*, void*, std::size_t, std::uint64_t) -> ssize_t {
            return -FI_EAGAIN;
        };
    });
    static fid_eq always_empty{{FI_CLASS_EQ, nullptr, &basics}, &operations};
    *eq = &always_empty;
    return 0;
}

}  // namespace

const Rules& rules() {
    static const Rules& chosen = []() -> const Rules& {
        const char* const name = std::getenv("STRICT_RULES");
        const auto* const found =
            std::ranges::find(all_rules, name == nullptr ? "" : name, &Rules::name);
        require(found != all_rules.end(), "STRICT_RULES names a set of rules");
        return *found;
    }();
    return chosen;
}

void require(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "strict provider: broken rule: %s\n", rule);
    std::abort();
}

}  // namespace strict

using namespace strict;

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
uint32_t fi_version() { return FI_VERSION(2, 1); }

const char* fi_strerror(int error) { return std::strerror(error); }

fi_info* fi_dupinfo(const fi_info* info) {
    return (info == nullptr ? new Description{} : new Description(as<const Description>(info)))
        ->point_inwards();
}

void fi_freeinfo(fi_info* info) {
    while (info != nullptr) delete &as<Description>(std::exchange(info, info->next));
}

int fi_getinfo(uint32_t version, const char* /*node*/, const char* /*service*/, uint64_t flags,
               const fi_info* hints, fi_info** info) {
    if ((flags & FI_PROV_ATTR_ONLY) != 0) {
        *info = describe(0, 0, version);
        return 0;
    }
    if (!can_serve(*hints)) return -FI_ENODATA;
    *info = describe(0, hints->caps, version);
    (*info)->next = describe(1, hints->caps, version);
    return 0;
}

int fi_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** fabric, void* /*context*/) {
    static auto basics = table<fi_ops>([](fi_ops& ops) { ops.close = [](fid*) { return 0; }; });
    static auto operations = table<fi_ops_fabric>([](fi_ops_fabric& ops) {
        ops.domain = open_domain;
        ops.eq_open = open_eq;
        ops.trywait = try_wait;
    });
    static fid_fabric only{{FI_CLASS_FABRIC, nullptr, &basics}, &operations, 0};
    *fabric = &only;
    return 0;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
