// The calls that libfabric's users make on endpoints, completion queues and address vectors.

#include "endpoint.hpp"

#include <unistd.h>

namespace strict {
namespace {

std::size_t endpoints_opened = 0;
std::size_t first_unjammed = 0;
bool transfers_refused = false;

template <typename Request>
Posted describe(const Request& request, std::uint64_t flags) {
    require(request.iov_count == 1, "an operation has one buffer");
    require((flags & FI_FENCE) == 0, "no operation is fenced");
    Posted posted;
    posted.local = {static_cast<std::byte*>(request.msg_iov->iov_base), request.msg_iov->iov_len};
    posted.descriptor = request.desc == nullptr ? nullptr : request.desc[0];
    posted.context = request.context;
    return posted;
}

template <Kind kind, typename Request>
ssize_t post(fid_ep* ep, const Request* request, std::uint64_t flags) {
    const std::scoped_lock lock(big_lock);
    auto& self = as<Endpoint>(ep);
    Posted posted = describe(*request, flags);
    require(posted.local.size() <=
                (kind == Kind::send ? rules().prefix + rules().max_send : rules().max_rma),
            "an operation keeps to its size limit");
    find_local(*self.domain, posted.descriptor, posted.local, local_access(kind));
    self.owes_post = false;
    if (self.number < first_unjammed || (transfers_refused && kind != Kind::send))
        return -FI_EAGAIN;
    if (self.in_send_queue == send_queue || self.random() % 8 == 0) return -FI_EAGAIN;
    if constexpr (kind != Kind::send) {
        require(request->rma_iov_count == 1, "a transfer has one remote range");
        posted.remote = *request->rma_iov;
        posted.awaits_answer = kind == Kind::read || (flags & FI_DELIVERY_COMPLETE) != 0;
        ++totals.transfers[self.domain->nic];
    }
    if (kind == Kind::write) ++totals.writes;
    if (kind == Kind::send) ++totals.messages;
    if ((flags & FI_INJECT) != 0) {
        require(posted.local.size() <= inject_size, "what is injected is short");
        posted.answer.assign(posted.local.begin(), posted.local.end());
        posted.injected = true;
        ++totals.injected;
    }
    if ((flags & FI_REMOTE_CQ_DATA) != 0) {
        require(!rules().is_cxi() && !rules().is_verbs(), "a write has no immediate data");
        posted.immediate = request->data;
    }
    self.owes_post = (flags & FI_MORE) != 0;
    totals.deferred += self.owes_post ? 1 : 0;
    require(!self.av->removed.contains(request->addr), "an operation's address is in the vector");
    posted.kind = kind;
    posted.to = self.av->names.at(request->addr);
    posted.serial = ++self.serials;
    std::ranges::fill(providers_part(posted.context), scribble);
    ++self.in_send_queue;
    self.leaving.push_back(std::move(posted));
    return 0;
}

ssize_t post_receive(fid_ep* ep, const fi_msg* request, std::uint64_t flags) {
    const std::scoped_lock lock(big_lock);
    auto& self = as<Endpoint>(ep);
    if (self.receives.size() == receive_queue || self.random() % 8 == 0) return -FI_EAGAIN;
    self.receives.push_back(describe(*request, flags));
    std::ranges::fill(providers_part(request->context), scribble);
    return 0;
}

ssize_t read_queue(fid_cq* cq, void* out, std::size_t most) {
    const std::scoped_lock lock(big_lock);
    auto& queue = as<Queue>(cq);
    require(!queue.endpoint->owes_post, "a post follows one that said so");
    progress(*queue.endpoint);
    std::size_t count = 0;
    for (; count < most && !queue.entries.empty() && queue.entries[0].err == 0; ++count) {
        const fi_cq_err_entry& entry = queue.entries[0];
        static_cast<fi_cq_data_entry*>(out)[count] = {entry.op_context, entry.flags, entry.len,
                                                      nullptr, entry.data};
        queue.entries.pop_front();
    }
    if (count != 0) return static_cast<ssize_t>(count);
    return queue.entries.empty() ? -FI_EAGAIN : -FI_EAVAIL;
}

ssize_t read_error(fid_cq* cq, fi_cq_err_entry* out, std::uint64_t /*flags*/) {
    const std::scoped_lock lock(big_lock);
    *out = as<Queue>(cq).entries.at(0);
    as<Queue>(cq).entries.pop_front();
    return 1;
}

int close_endpoint(fid* ep) {
    const std::scoped_lock lock(big_lock);
    require(std::ranges::count(as<Endpoint>(ep).domain->memories, ep, &Memory::endpoint) == 0,
            "an endpoint outlives the memory that is bound to it");
    delete &as<Endpoint>(ep);
    return 0;
}

int bind_endpoint(fid* ep, fid* other, std::uint64_t /*flags*/) {
    auto& self = as<Endpoint>(ep);
    if (other->fclass == FI_CLASS_EQ) {
        self.has_event_queue = true;
        return 0;
    }
    if (other->fclass == FI_CLASS_AV) {
        self.av = &as<AddressVector>(other);
        return 0;
    }
    self.queue = &as<Queue>(other);
    self.queue->endpoint = &self;
    const sockaddr_un address = socket_address(self.name);
    return ::bind(self.queue->socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

void jam_endpoints() {
    const std::scoped_lock lock(big_lock);
    first_unjammed = endpoints_opened;
}

void refuse_transfers(bool refused) {
    const std::scoped_lock lock(big_lock);
    transfers_refused = refused;
}

int open_av(fid_domain* /*domain*/, fi_av_attr* /*attributes*/, fid_av** av, void* /*context*/) {
    static auto basics = table<fi_ops>([](fi_ops& ops) {
        ops.close = [](fid* closed) {
            const std::scoped_lock lock(big_lock);
            totals.addresses -= as<AddressVector>(closed).size();
            return delete &as<AddressVector>(closed), 0;
        };
    });
    static auto operations = table<fi_ops_av>([](fi_ops_av& ops) {
        ops.insert = [](fid_av* into, const void* name, std::size_t, fi_addr_t* index,
                        std::uint64_t, void*) {
            const std::scoped_lock lock(big_lock);
            *index = as<AddressVector>(into).names.size();
            as<AddressVector>(into).names.push_back(as<const Name>(name));
            ++totals.addresses;
            return 1;
        };
        ops.remove = [](fid_av* from, fi_addr_t* index, std::size_t, std::uint64_t) {
            const std::scoped_lock lock(big_lock);
            require(as<AddressVector>(from).removed.insert(*index).second, "an address goes once");
            --totals.addresses;
            return 0;
        };
    });
    *av = new AddressVector{{{FI_CLASS_AV, nullptr, &basics}, &operations}, {}, {}};
    return 0;
}

int open_cq(fid_domain* /*domain*/, fi_cq_attr* attributes, fid_cq** cq, void* /*context*/) {
    static auto basics = table<fi_ops>([](fi_ops& ops) {
        ops.close = [](fid* closed) {
            const std::unique_ptr<Queue> queue(&as<Queue>(closed));
            return ::close(queue->socket);
        };
        ops.control = [](fid* queue, int /*get_wait*/, void* fd) {
            return as<int>(fd) = as<Queue>(queue).socket, 0;
        };
    });
    static auto operations = table<fi_ops_cq>([](fi_ops_cq& ops) {
        ops.read = read_queue;
        ops.readerr = read_error;
    });
    require(attributes->format == FI_CQ_FORMAT_DATA, "completions have room for immediate data");
    if (attributes->wait_obj != FI_WAIT_NONE && !rules().has_wait_fd) return -FI_ENOSYS;
    require(!rules().is_cxi() || attributes->size == 0,
            "a queue has room for the NIC's own events");
    const std::size_t size = rules().is_cxi() ? 131'072 : attributes->size;
    const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *cq = new Queue{{{FI_CLASS_CQ, nullptr, &basics}, &operations}, size, socket, nullptr, {}};
    return 0;
}

int try_wait(fid_fabric* /*fabric*/, fid** queues, int /*count*/) {
    const std::scoped_lock lock(big_lock);
    const Queue& queue = as<Queue>(queues[0]);
    const bool idle = queue.entries.empty() && queue.endpoint->leaving.empty() &&
                      queue.endpoint->arrived.empty() && queue.endpoint->stragglers.empty();
    return idle ? 0 : -FI_EAGAIN;
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** ep, void* /*context*/) {
    static auto basics = table<fi_ops>([](fi_ops& ops) {
        ops.close = close_endpoint;
        ops.bind = bind_endpoint;
        ops.control = [](fid* enabled, int /*enable*/, void*) {
            require(as<Endpoint>(enabled).has_event_queue,
                    "an endpoint has an event queue for its errors");
            return 0;
        };
    });
    static auto options = table<fi_ops_ep>([](fi_ops_ep& ops) {
        ops.getopt = [](fid*, int /*level*/, int option, void* value, std::size_t*) {
            const bool sends = option == farside::ofi::later::opt_max_msg_size;
            return as<std::size_t>(value) = sends ? rules().max_send : rules().max_rma, 0;
        };
        ops.setopt = [](fid*, int /*level*/, int option, const void* value, std::size_t size) {
            require(option == farside::ofi::later::opt_cuda_api_permitted && size == sizeof(bool) &&
                        !as<const bool>(value),
                    "the only option that is set forbids calls to CUDA");
            const bool refuses =
                rules().is_verbs() || std::getenv("STRICT_NEEDS_CUDA_CALLS") != nullptr;
            return refuses ? -FI_EOPNOTSUPP : 0;
        };
    });
    static auto naming = table<fi_ops_cm>([](fi_ops_cm& ops) {
        ops.getname = [](fid* of, void* name, std::size_t* size) {
            return as<Name>(name) = as<Endpoint>(of).name, *size = sizeof(Name), 0;
        };
    });
    static auto messages = table<fi_ops_msg>([](fi_ops_msg& ops) {
        ops.sendmsg = post<Kind::send>;
        ops.recvmsg = post_receive;
    });
    static auto transfers = table<fi_ops_rma>([](fi_ops_rma& ops) {
        ops.writemsg = post<Kind::write>;
        ops.readmsg = post<Kind::read>;
    });
    auto* const self = new Endpoint{};
    static_cast<fid_ep&>(*self) = {{FI_CLASS_EP, nullptr, &basics},
                                   &options,
                                   &naming,
                                   &messages,
                                   &transfers,
                                   nullptr,
                                   nullptr,
                                   nullptr};
    self->domain = &as<Domain>(domain);
    const std::scoped_lock lock(big_lock);
    self->number = endpoints_opened++;
    std::random_device entropy;
    std::snprintf(self->name.data(), self->name.size(), "strict-%08x%08x", entropy(), entropy());
    *ep = self;
    return 0;
}

}  // namespace strict
