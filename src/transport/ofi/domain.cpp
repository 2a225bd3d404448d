#include "transport/ofi/domain.hpp"

#include "base/bytes.hpp"
#include "os/limits.hpp"
#include "os/net/interfaces.hpp"
#include "os/net/tcp.hpp"
#include "transport/ofi/efa_queue.hpp"
#include "transport/ofi/endpoint.hpp"

namespace farside::ofi {
namespace {

// The cache of verbs would keep a key alive after we have withdrawn it. This is OFI_MR_NOCACHE,
// with which ofi_rxm passes by that cache itself.
constexpr std::uint64_t mr_uncached = 1ULL << 60;

// An IP fabric is named after its subnet, and routers join those.
std::string family_of(const fi_info& offer) {
    const std::string provider = offer.fabric_attr->prov_name;
    const bool by_provider = has_socket_addresses(offer) || offer.addr_format == FI_SOCKADDR_IB ||
                             provider == offer.fabric_attr->name;
    return by_provider ? provider : provider + "/" + offer.fabric_attr->name;
}

std::string pci_address_of(const fi_info& offer) {
    const fi_bus_attr* bus = offer.nic == nullptr ? nullptr : offer.nic->bus_attr;
    if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return "";
    const fi_pci_attr& pci = bus->attr.pci;
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id,
                       pci.function_id);
}

// sysfs comes first, since verbs gives no true speed for links faster than EDR.
std::uint32_t megabytes_per_second_of(const fi_info& offer) {
    const fid_nic* const nic = offer.nic;
    const bool is_named =
        nic != nullptr && nic->device_attr != nullptr && nic->device_attr->name != nullptr;
    long megabits = os::megabits_per_second_of_rdma_device(is_named ? nic->device_attr->name
                                                                    : offer.domain_attr->name);
    if (megabits <= 0 && nic != nullptr && nic->link_attr != nullptr)
        megabits = static_cast<long>(nic->link_attr->speed / 1'000'000);
    if (megabits <= 0) megabits = os::megabits_per_second_of(offer.domain_attr->name);
    return megabytes_per_second_at(megabits);
}

}  // namespace

bool has_socket_addresses(const fi_info& offer) {
    return offer.addr_format == FI_SOCKADDR || offer.addr_format == FI_SOCKADDR_IN ||
           offer.addr_format == FI_SOCKADDR_IN6;
}

os::IpAddress ip_of(const fi_info& offer) {
    if (!has_socket_addresses(offer)) return {};
    return os::with_local_prefix(os::IpAddress::of(
        ByteView(static_cast<const std::byte*>(offer.src_addr), offer.src_addrlen)));
}

class FabricDomain::Memory final : public RailMemory {
  public:
    Memory(FabricDomain& owner, std::size_t bytes)
        : owner_(owner), bytes_(bytes), chooses_key_(!owner.has_mr_mode(FI_MR_PROV_KEY)) {
        const std::scoped_lock lock(owner.records_mutex_);
        if (chooses_key_) key = owner.keys_.take();
        ++owner.registrations_;
        owner.registered_bytes_ += bytes;
    }
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    ~Memory() override {
        region_.reset();
        const std::scoped_lock lock(owner_.records_mutex_);
        if (chooses_key_) owner_.keys_.give_back(key);
        --owner_.registrations_;
        owner_.registered_bytes_ -= bytes_;
    }

    // Returns libfabric's error, or 0.
    int attach(fid_ep* endpoint, fi_mr_attr& attributes, std::uint64_t flags) {
        attributes.requested_key = key;
        fid_mr* region = nullptr;
        int error = fi_mr_regattr(owner_.domain_.get(), &attributes, flags, &region);
        if (error != 0) return error;
        region_.reset(region);
        if (owner_.has_mr_mode(FI_MR_ENDPOINT)) {
            error = fi_mr_bind(region, &endpoint->fid, 0);
            if (error == 0) error = fi_mr_enable(region);
        }
        descriptor = fi_mr_desc(region);
        if (!chooses_key_) key = fi_mr_key(region);
        if (owner_.efa_gda_ != nullptr)
            local_key = static_cast<std::uint32_t>(owner_.efa_gda_->local_key_of(region));
        return error;
    }

  private:
    FabricDomain& owner_;
    std::size_t bytes_;
    bool chooses_key_;
    Owned<fid_mr> region_;
};

FabricDomain::FabricDomain(const Libfabric& library, const fi_info& offer, const Settings& settings)
    : library_(library),
      offer_(library.own(library.dupinfo(&offer))),
      keys_(offer.domain_attr->mr_key_size) {
    library_.check(offer_ ? 0 : -FI_ENOMEM, "copy its description");
    if (has_socket_addresses(offer) && !is_rdma()) ports_ = settings.ports;
    // Only writes need delivery completion, and they ask for it.
    offer_->tx_attr->op_flags = 0;
    // Or it would open shared memory of its own, for which no descriptor can wait.
    if (speaks(FI_PROTO_EFA)) offer_->caps &= ~FI_LOCAL_COMM;
    fid_fabric* fabric = nullptr;
    library_.check(library_.fabric(offer_->fabric_attr, &fabric, nullptr), "open its fabric");
    fabric_.reset(fabric);
    fid_domain* domain = nullptr;
    library_.check(fi_domain(fabric, offer_.get(), &domain, nullptr), "open its domain");
    domain_.reset(domain);
    if (speaks(FI_PROTO_CXI)) make_closed_keys_dead();
    if (void* ops = nullptr;
        speaks(FI_PROTO_EFA) && !is_efa_rdm() && library.version >= FI_VERSION(2, 3) &&
        fi_open_ops(&domain->fid, later::EfaGdaOps::name, 0, &ops, nullptr) == 0)
        efa_gda_ = static_cast<const later::EfaGdaOps*>(ops);

    auto first = std::make_unique<FabricEndpoint>(*this);
    const Port& home = first->home();
    published_ = home.ep();
    info_.address = {family_of(offer), offer.domain_attr->name, first->name(), ip_of(offer),
                     static_cast<std::uint32_t>(first->max_message())};
    info_.pci_address = pci_address_of(offer);
    info_.pins = is_rdma();
    info_.latency_ns = info_.pins ? 2'000 : socket_latency_ns;
    info_.megabytes_per_second = megabytes_per_second_of(offer);
    info_.lingers = !info_.pins && has_socket_addresses(offer);
    if (!info_.lingers || settings.accepts_lingering_transfers)
        info_.max_transfer = std::min(home.size_limit(later::opt_max_rma_size), GiB);
    // Or writers that vanish in the middle of a message would hold our receive buffers for good.
    if (info_.lingers) os::keep_callers_alive(first->name());
    info_.queue_depth = Port::most_posted(offer);
    // A provider that registered our buffers itself would watch them with a userfaultfd of its own,
    // and a range can have only one.
    info_.needs_descriptors = is_rdma() || has_mr_mode(FI_MR_LOCAL);
    // verbs ignores FI_DELIVERY_COMPLETE.
    info_.reads_writes_back = is_layered_rdma();
    // Slingshot has immediate data only for messages. With a shared receive queue, verbs reports it
    // as a message, and ofi_rxm then reads whatever that buffer held before.
    info_.takes_immediates = offer.domain_attr->cq_data_size >= sizeof(std::uint32_t) &&
                             !speaks(FI_PROTO_CXI) && !is_layered_rdma() &&
                             !home.could_be_overrun();
    info_.takes_cuda = home.takes_cuda();
    info_.takes_dma_buf = info_.takes_cuda && library.api >= later::dma_buf_api;
    info_.lends_queues = efa_gda_ != nullptr;
    first_ = std::move(first);
}

// Slingshot would otherwise keep the key of a closed registration usable, in its cache.
void FabricDomain::make_closed_keys_dead() const {
    bool counts_matches = true;
    bool caches_keys = false;
    library_.check(fi_control(&domain_->fid, later::cxi_set_mr_match_events, &counts_matches),
                   "have it count accesses to its keys");
    if (!has_mr_mode(FI_MR_PROV_KEY)) return;
    library_.check(fi_control(&domain_->fid, later::cxi_set_prov_key_cache, &caches_keys),
                   "turn off its cache of keys");
}

std::unique_ptr<Endpoint> FabricDomain::open_endpoint() {
    return first_ ? std::move(first_) : std::make_unique<FabricEndpoint>(*this);
}

std::unique_ptr<LentQueue> FabricDomain::lend_queue(std::size_t entries) {
    if (efa_gda_ == nullptr) return Domain::lend_queue(entries);
    return std::make_unique<EfaQueue>(*this, entries);
}

std::unique_ptr<RailMemory> FabricDomain::register_memory(os::Bytes range,
                                                          const RegionOptions& options,
                                                          bool writable) {
    std::uint64_t access = FI_WRITE;
    if (writable) access |= FI_READ;
    if (allows(options.rights, Rights::read)) access |= FI_REMOTE_READ;
    if (allows(options.rights, Rights::write)) access |= FI_REMOTE_WRITE;
    return register_for(published_, range, options, access);
}

std::unique_ptr<RailMemory> FabricDomain::register_for(fid_ep* endpoint, os::Bytes range,
                                                       const RegionOptions& options,
                                                       std::uint64_t access) {
    const iovec addresses{range.data(), range.size()};
    later::DmaBufRange file{};
    later::Padded<fi_mr_attr> attributes{};
    attributes.mr_iov = &addresses;
    attributes.iov_count = 1;
    attributes.access = access;
    if (options.type == MemoryType::cuda) {
        attributes.iface = FI_HMEM_CUDA;
        attributes.device.cuda = options.device;
    }
    if (options.dma_buf) {
        file = {options.dma_buf->fd, options.dma_buf->offset, range.size(),
                reinterpret_cast<void*>(os::start_of(range) - options.dma_buf->offset)};
        attributes.mr_iov = reinterpret_cast<const iovec*>(&file);  // a union since 1.20
    }

    Status failure;
    try {
        auto memory = std::make_unique<Memory>(*this, range.size());
        memory->base = has_mr_mode(FI_MR_VIRT_ADDR) ? os::start_of(range) : 0;
        const int error = memory->attach(
            endpoint, attributes,
            (options.dma_buf ? later::mr_dma_buf : 0) | (is_layered_rdma() ? mr_uncached : 0));
        if (error == 0) return memory;
        memory.reset();
        failure = explain_failure(error);
    } catch (const Error& error) {
        failure = error.status();
    }
    throw Error(failure.fault, "cannot register {} on rail {}: {}", format_bytes(range.size()),
                offer_->domain_attr->name, failure.message);
}

Status FabricDomain::explain_failure(int error) const {
    const std::string cause = library_.describe(error);
    if (error == -EFAULT || error == -FI_EINVAL || error == -FI_ENOSYS || error == -FI_EOPNOTSUPP) {
        return {Fault::unsupported, cause +
                                        "; it does not take this kind of memory, so check the "
                                        "address, the type and the device"};
    }
    const std::size_t limit = os::pinned_memory_limit();
    const std::scoped_lock lock(records_mutex_);
    return {
        Fault::no_resources,
        fmt::format("{}; it holds {} in {} registrations, and `ulimit -l` is {}: {}register less",
                    cause, format_bytes(registered_bytes_), registrations_,
                    limit == SIZE_MAX ? "unlimited" : format_bytes(limit),
                    limit == SIZE_MAX ? "" : "raise that, or ")};
}

}  // namespace farside::ofi
