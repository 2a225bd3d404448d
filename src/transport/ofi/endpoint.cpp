#include "transport/ofi/endpoint.hpp"

#include <sys/uio.h>

#include "base/bytes.hpp"
#include "os/limits.hpp"

namespace farside::ofi {

class Endpoint::Memory final : public RailMemory {
  public:
    Memory(Endpoint& owner, std::size_t bytes)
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
    int attach(fi_mr_attr& attributes, std::uint64_t flags) {
        attributes.requested_key = key;
        fid_mr* region = nullptr;
        int error = fi_mr_regattr(owner_.domain_.get(), &attributes, flags, &region);
        if (error != 0) return error;
        region_.reset(region);
        if (owner_.has_mr_mode(FI_MR_ENDPOINT)) {
            error = fi_mr_bind(region, &owner_.ep()->fid, 0);
            if (error == 0) error = fi_mr_enable(region);
        }
        descriptor = fi_mr_desc(region);
        if (!chooses_key_) key = fi_mr_key(region);
        return error;
    }

  private:
    Endpoint& owner_;
    std::size_t bytes_;
    bool chooses_key_;
    Owned<fid_mr> region_;
};

Endpoint::Endpoint(const Libfabric& library, const fi_info& offer)
    : library_(library),
      info_(library.own(library.dupinfo(&offer))),
      keys_(offer.domain_attr->mr_key_size) {
    check(info_ ? 0 : -FI_ENOMEM, "copy its description");
    // Only writes need delivery completion, and they ask for it.
    info_->tx_attr->op_flags = 0;
    // Only pinning runs beside other calls.
    if (!has_mr_mode(FI_MR_ALLOCATED)) info_->domain_attr->threading = FI_THREAD_DOMAIN;

    fid_fabric* fabric = nullptr;
    check(library_.fabric(info_->fabric_attr, &fabric, nullptr), "open its fabric");
    fabric_.reset(fabric);
    fid_domain* domain = nullptr;
    check(fi_domain(fabric, info_.get(), &domain, nullptr), "open its domain");
    domain_.reset(domain);

    fi_av_attr table{};
    table.type = FI_AV_TABLE;
    fid_av* av = nullptr;
    check(fi_av_open(domain, &table, &av, nullptr), "open an address vector");
    av_.reset(av);
    port_ = open_port();
}

Endpoint::Port Endpoint::open_port() const {
    Port port;
    open_completion_queue(port);
    fid_ep* ep = nullptr;
    check(fi_endpoint(domain_.get(), info_.get(), &ep, nullptr), "open an endpoint");
    port.ep.reset(ep);
    check(fi_ep_bind(ep, &av_->fid, 0), "bind the address vector");
    check(fi_ep_bind(ep, &port.cq->fid, FI_TRANSMIT | FI_RECV), "bind the completion queue");
    bind_event_queue(port);
    port.takes_cuda = (info_->caps & FI_HMEM) != 0 && try_forbid_cuda_calls(port);
    check(fi_enable(ep), "enable the endpoint");
    return port;
}

// A provider's cudaMemcpy could wait for a kernel that is waiting for the network. It refuses if
// its NIC cannot reach a GPU by itself, or if there is no GPU.
bool Endpoint::try_forbid_cuda_calls(const Port& port) const {
    if (library_.version < FI_VERSION(1, 18)) return true;
    const bool permitted = false;
    const int error = fi_setopt(&port.ep->fid, FI_OPT_ENDPOINT, later::opt_cuda_api_permitted,
                                &permitted, sizeof permitted);
    return error != -FI_EOPNOTSUPP && error != -FI_EINVAL;
}

// Closing ofi_rxm over verbs frees each connection, and then posts to it the buffer of every
// message that was still unread. A read that finds nothing may have made progress on some.
void Endpoint::discard_completions() const {
    if (info_->ep_attr->protocol != FI_PROTO_RXM || !has_mr_mode(FI_MR_ALLOCATED)) return;
    for (int reads = 0, empty = 0; reads < 65'536 && empty < 256; ++reads) {
        later::Padded<fi_cq_err_entry> entry{};
        const ssize_t count = fi_cq_read(cq(), &entry, 1);
        if (count == -FI_EAVAIL) fi_cq_readerr(cq(), &entry, 0);
        empty = count == -FI_EAGAIN ? empty + 1 : 0;
    }
}

void Endpoint::close() {
    discard_completions();
    port_.ep.reset();
}

bool Endpoint::try_replace() {
    if (has_mr_mode(FI_MR_ENDPOINT)) return false;
    Port fresh = open_port();
    discard_completions();
    std::swap(port_, fresh);  // a destructor closes the old ones in the right order
    return true;
}

// Before 1.19, fi_trywait on plain TCP leaves the descriptor readable for ever. Only a wait
// set can clear it.
void Endpoint::open_wait_set(Port& port) const {
    if (info_->ep_attr->protocol != FI_PROTO_XNET || library_.version >= FI_VERSION(1, 19)) return;
    fi_wait_attr attributes{FI_WAIT_FD, 0};
    fid_wait* set = nullptr;
    check(fi_wait_open(fabric_.get(), &attributes, &set), "open a wait set");
    port.wait_set.reset(set);
}

void Endpoint::open_completion_queue(Port& port) const {
    fi_cq_attr attributes{};
    attributes.size = most_posted() + receives();
    attributes.format = FI_CQ_FORMAT_MSG;
    open_wait_set(port);
    attributes.wait_obj = port.wait_set ? FI_WAIT_SET : FI_WAIT_FD;
    attributes.wait_set = port.wait_set.get();
    fid_cq* cq = nullptr;
    if (fi_cq_open(domain_.get(), &attributes, &cq, nullptr) != 0) {
        attributes.wait_obj = FI_WAIT_NONE;
        attributes.wait_set = nullptr;
        check(fi_cq_open(domain_.get(), &attributes, &cq, nullptr), "open a completion queue");
    } else if (fi_control(&cq->fid, FI_GETWAIT, &port.wait_fd) != 0) {
        port.wait_fd = -1;
    }
    port.cq.reset(cq);
}

// Without one, EFA aborts the process on an error that belongs to no operation of ours, as when a
// peer dies in the middle of its write. Providers that have no use for one may refuse it.
void Endpoint::bind_event_queue(Port& port) const {
    fi_eq_attr attributes{};
    fid_eq* eq = nullptr;
    if (fi_eq_open(fabric_.get(), &attributes, &eq, nullptr) != 0) return;
    port.eq.reset(eq);
    if (fi_ep_bind(port.ep.get(), &eq->fid, 0) != 0) port.eq.reset();
}

void Endpoint::check_event_queue() const {
    std::uint32_t event = 0;
    later::Padded<fi_eq_err_entry> entry{};
    if (!port_.eq || fi_eq_read(port_.eq.get(), &event, &entry, sizeof entry, 0) != -FI_EAVAIL)
        return;
    if (fi_eq_readerr(port_.eq.get(), &entry, 0) > 0) {
        throw Error(Fault::unreachable, "a peer's operation failed: {}",
                    library_.describe(entry.err));
    }
}

bool Endpoint::ready_to_wait() const {
    if (port_.wait_set) return fi_wait(port_.wait_set.get(), 0) != 0;
    fid* queue = &port_.cq->fid;
    return port_.wait_fd < 0 || fi_trywait(fabric_.get(), &queue, 1) != -FI_EAGAIN;
}

std::size_t Endpoint::size_limit(int option) const {
    std::size_t limit = 0;
    std::size_t size = sizeof limit;
    const bool answered = library_.version >= FI_VERSION(1, 22) &&
                          fi_getopt(&port_.ep->fid, FI_OPT_ENDPOINT, option, &limit, &size) == 0;
    return answered ? limit : info_->ep_attr->max_msg_size;
}

Blob Endpoint::name() const {
    Blob name(256);
    std::size_t size = name.size();
    check(fi_getname(&port_.ep->fid, name.data(), &size), "read the endpoint's address");
    name.resize(size);
    return name;
}

std::unique_ptr<RailMemory> Endpoint::register_memory(os::Bytes range, const RegionOptions& options,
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
        const int error = memory->attach(attributes, options.dma_buf ? later::mr_dma_buf : 0);
        if (error == 0) return memory;
        memory.reset();
        failure = explain_failure(error);
    } catch (const Error& error) {
        failure = error.status();
    }
    throw Error(failure.fault, "cannot register {} on rail {}: {}", format_bytes(range.size()),
                info_->domain_attr->name, failure.message);
}

Status Endpoint::explain_failure(int error) const {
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

void Endpoint::check(long result, const char* step) const {
    if (result != 0)
        throw Error(Fault::no_resources, "cannot {}: {}", step, library_.describe(result));
}

}  // namespace farside::ofi
