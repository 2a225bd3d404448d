// conda-forge's libfabric is built without CUDA. This makes its EFA provider offer FI_HMEM all the
// same, and hands it the double's GPU memory as host memory. So the provider's own code for GPUs
// does not run.

#include <dlfcn.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "transport/ofi/libfabric.hpp"

namespace {

using namespace farside::ofi;

// A copy of one of the provider's tables of operations, with one of them replaced.
template <typename Table>
struct Patched : later::Padded<Table> {
    const Table* original;
};

template <typename Table, typename Function>
void patch(Table*& table, Function Table::* operation, std::type_identity_t<Function> replacement) {
    static std::mutex mutex;
    static auto& copies = *new std::map<const Table*, Patched<Table>>;
    const std::scoped_lock lock(mutex);
    const auto [entry, is_new] = copies.try_emplace(table);
    Patched<Table>& copy = entry->second;
    if (is_new) {
        std::memcpy(static_cast<void*>(&copy), table,
                    std::min(table->size, sizeof(later::Padded<Table>)));
        copy.original = table;
        copy.*operation = replacement;
    }
    table = &copy;
}

template <typename Table>
const Table& original(const Table* patched) {
    return *static_cast<const Patched<Table>*>(patched)->original;
}

Info without_gpus(const fi_info* info) {
    Info copy(fi_dupinfo(info), fi_freeinfo);
    copy->caps &= ~FI_HMEM;
    return copy;
}

int set_option(fid* endpoint, int level, int option, const void* value, std::size_t bytes) {
    if (option == later::opt_cuda_api_permitted) return 0;
    return original(reinterpret_cast<fid_ep*>(endpoint)->ops)
        .setopt(endpoint, level, option, value, bytes);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
    const int error =
        original(domain->ops).endpoint(domain, without_gpus(info).get(), endpoint, context);
    if (error == 0) patch((*endpoint)->ops, &fi_ops_ep::setopt, set_option);
    return error;
}

int register_memory(fid* domain, const fi_mr_attr* attributes, std::uint64_t flags,
                    fid_mr** region) {
    later::Padded<fi_mr_attr> on_host{*attributes, {}};
    on_host.iface = FI_HMEM_SYSTEM;
    return original(reinterpret_cast<fid_domain*>(domain)->mr)
        .regattr(domain, &on_host, flags, region);
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
    const int error =
        original(fabric->ops).domain(fabric, without_gpus(info).get(), domain, context);
    if (error != 0 || (info->caps & FI_HMEM) == 0) return error;
    patch((*domain)->ops, &fi_ops_domain::endpoint, open_endpoint);
    patch((*domain)->mr, &fi_ops_mr::regattr, register_memory);
    return 0;
}

template <typename Function>
Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** list) {
    static auto* const real = next<decltype(fi_getinfo)>("fi_getinfo");
    // Debian's fi_pingpong cannot be told its fabric. It also offers to give each message a prefix,
    // which the `efa` fabric of 2.6 accepts, and then sends as if it were data.
    if (const char* const fabric = std::getenv("PINGPONG_FABRIC");
        fabric != nullptr && hints != nullptr && hints->fabric_attr->name == nullptr) {
        hints->fabric_attr->name = strdup(fabric);
        const_cast<fi_info*>(hints)->mode &= ~FI_MSG_PREFIX;
    }
    if (hints == nullptr || (hints->caps & FI_HMEM) == 0)
        return real(version, node, service, flags, hints, list);
    const int error = real(version, node, service, flags, without_gpus(hints).get(), list);
    for (fi_info* info = error == 0 ? *list : nullptr; info != nullptr; info = info->next) {
        if (info->addr_format == FI_ADDR_EFA) info->caps |= FI_HMEM;
    }
    return error;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
    static auto* const real = next<decltype(fi_fabric)>("fi_fabric");
    const int error = real(attributes, fabric, context);
    if (error == 0 && attributes->prov_name == std::string_view("efa"))
        patch((*fabric)->ops, &fi_ops_fabric::domain, open_domain);
    return error;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
