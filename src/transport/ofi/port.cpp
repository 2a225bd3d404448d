#include "transport/ofi/port.hpp"

#include <rdma/fi_cm.h>

#include "os/net/socket_address.hpp"

namespace farside::ofi {

Port::Port(const FabricDomain& domain, fid_av* addresses, bool receives, std::size_t most_sends)
    : domain_(domain), library_(domain.library()) {
    // That fabric arms its descriptor only within a read that blocks, so it would never wake us.
    open_completion_queue(receives && !domain.is_efa_rdm());
    const Info offer = library_.own(library_.dupinfo(&domain.offer()));
    library_.check(offer ? 0 : -FI_ENOMEM, "copy its description");
    if (domain.speaks(FI_PROTO_EFA)) {
        // It pins a packet for each entry of its queues. It also sends and receives a few of its
        // own.
        constexpr std::size_t few = 64;
        offer->tx_attr->size = receives ? few : std::min(most_sends, most_posted(domain.offer()));
        offer->rx_attr->size = receives ? most_receives(domain.offer()) : few;
    }
    const std::optional<PortRange>& ports = domain.ports();
    if (!ports) {
        open_endpoint(*offer, addresses);
        return;
    }
    // Providers report a port that is taken at different steps, and in different ways.
    for (unsigned port = ports->low; port <= ports->high; ++port) {
        static_cast<sockaddr_in*>(offer->src_addr)->sin_port =
            htons(static_cast<std::uint16_t>(port));
        try {
            open_endpoint(*offer, addresses);
            return;
        } catch (const Error&) {
            ep_.reset();
            eq_.reset();
        }
    }
    os::refuse_for_lack_of_ports(domain.offer().domain_attr->name, ports);
}

void Port::open_endpoint(fi_info& offer, fid_av* addresses) {
    fid_ep* ep = nullptr;
    library_.check(fi_endpoint(domain_.domain(), &offer, &ep, nullptr), "open an endpoint");
    ep_.reset(ep);
    library_.check(fi_ep_bind(ep, &addresses->fid, 0), "bind the address vector");
    library_.check(fi_ep_bind(ep, &cq_->fid, FI_TRANSMIT | FI_RECV), "bind the completion queue");
    bind_event_queue();
    takes_cuda_ = (offer.caps & FI_HMEM) != 0 && try_forbid_cuda_calls();
    could_be_overrun_ = domain_.speaks(FI_PROTO_EFA) && !try_to_have_immediates_take_receives() &&
                        (offer.mode & FI_RX_CQ_DATA) == 0;
    library_.check(fi_enable(ep), "enable the endpoint");
}

void Port::open_completion_queue(bool waitable) {
    fi_cq_attr attributes{};
    // Slingshot's own events need room too, for which its default allows.
    if (!domain_.speaks(FI_PROTO_CXI))
        attributes.size = most_posted(domain_.offer()) + most_receives(domain_.offer());
    attributes.format = FI_CQ_FORMAT_DATA;
    fid_cq* cq = nullptr;
    if (waitable) {
        open_wait_set();
        attributes.wait_obj = wait_set_ ? FI_WAIT_SET : FI_WAIT_FD;
        attributes.wait_set = wait_set_.get();
    }
    if (!waitable || fi_cq_open(domain_.domain(), &attributes, &cq, nullptr) != 0) {
        attributes.wait_obj = FI_WAIT_NONE;
        attributes.wait_set = nullptr;
        library_.check(fi_cq_open(domain_.domain(), &attributes, &cq, nullptr),
                       "open a completion queue");
    } else if (fi_control(&cq->fid, FI_GETWAIT, &wait_fd_) != 0) {
        wait_fd_ = -1;
    }
    cq_.reset(cq);
}

// Before 1.19, fi_trywait on plain TCP leaves the descriptor readable for ever. Only a wait
// set can clear it.
void Port::open_wait_set() {
    if (!domain_.speaks(FI_PROTO_XNET) || library_.version >= FI_VERSION(1, 19)) return;
    fi_wait_attr attributes{FI_WAIT_FD, 0};
    fid_wait* set = nullptr;
    library_.check(fi_wait_open(domain_.fabric(), &attributes, &set), "open a wait set");
    wait_set_.reset(set);
}

// Without one, EFA aborts the process on an error that belongs to no operation of ours, as when a
// peer dies in the middle of its write. Providers that have no use for one may refuse it.
void Port::bind_event_queue() {
    fi_eq_attr attributes{};
    fid_eq* eq = nullptr;
    if (fi_eq_open(domain_.fabric(), &attributes, &eq, nullptr) != 0) return;
    eq_.reset(eq);
    if (fi_ep_bind(ep(), &eq->fid, 0) != 0) eq_.reset();
}

// A provider's cudaMemcpy could wait for a kernel that is waiting for the network. It refuses if
// its NIC cannot reach a GPU by itself, or if there is no GPU.
bool Port::try_forbid_cuda_calls() const {
    if (library_.version < FI_VERSION(1, 18)) return true;
    const bool permitted = false;
    const int error = fi_setopt(&ep_->fid, FI_OPT_ENDPOINT, later::opt_cuda_api_permitted,
                                &permitted, sizeof permitted);
    // ofi_rxm refuses for the sake of messages, and we give it a GPU's memory only for transfers.
    return (error != -FI_EOPNOTSUPP || domain_.is_layered_rdma()) && error != -FI_EINVAL;
}

bool Port::try_to_have_immediates_take_receives() const {
    const bool unsolicited = false;
    return fi_setopt(&ep_->fid, FI_OPT_ENDPOINT, later::opt_efa_use_unsolicited_write_recv,
                     &unsolicited, sizeof unsolicited) == 0;
}

std::string Port::describe(const fi_cq_err_entry& failure) const {
    std::string text = library_.describe(failure.err);
    if (failure.prov_errno == 0) return text;
    std::array<char, 256> room{};
    const char* const detail =
        fi_cq_strerror(cq(), failure.prov_errno, failure.err_data, room.data(), room.size());
    return detail == nullptr || text == detail ? text : fmt::format("{}: {}", text, detail);
}

// Closing ofi_rxm over verbs frees each connection, and then posts to it the buffer of every
// message that was still unread. A read that finds nothing may have made progress on some.
void Port::discard_completions() const {
    if (!domain_.is_layered_rdma()) return;
    for (int reads = 0, empty = 0; reads < 65'536 && empty < 256; ++reads) {
        later::Padded<fi_cq_err_entry> entry{};
        const ssize_t count = fi_cq_read(cq(), &entry, 1);
        if (count == -FI_EAVAIL) fi_cq_readerr(cq(), &entry, 0);
        empty = count == -FI_EAGAIN ? empty + 1 : 0;
    }
}

Blob Port::name() const {
    Blob name(256);
    std::size_t size = name.size();
    library_.check(fi_getname(&ep_->fid, name.data(), &size), "read the endpoint's address");
    name.resize(size);
    return name;
}

std::size_t Port::size_limit(int option) const {
    std::size_t limit = 0;
    std::size_t size = sizeof limit;
    const bool answered = library_.version >= FI_VERSION(1, 22) &&
                          fi_getopt(&ep_->fid, FI_OPT_ENDPOINT, option, &limit, &size) == 0;
    return answered ? limit : domain_.offer().ep_attr->max_msg_size;
}

int Port::prepare_to_wait() const {
    if (wait_fd_ < 0) return -1;
    fid* queue = &cq_->fid;
    const bool idle = wait_set_ ? fi_wait(wait_set_.get(), 0) != 0
                                : fi_trywait(domain_.fabric(), &queue, 1) != -FI_EAGAIN;
    return idle ? wait_fd_ : -1;
}

void Port::check_event_queue() const {
    std::uint32_t event = 0;
    later::Padded<fi_eq_err_entry> entry{};
    if (!eq_ || fi_eq_read(eq_.get(), &event, &entry, sizeof entry, 0) != -FI_EAVAIL) return;
    if (fi_eq_readerr(eq_.get(), &entry, 0) > 0) {
        throw Error(Fault::unreachable, "a peer's operation failed: {}",
                    library_.describe(entry.err));
    }
}

}  // namespace farside::ofi
