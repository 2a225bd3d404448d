// Queues and the wire. Operations leave in any order, read their buffers as late as they may, and
// take effect at the target in any order again.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "provider.hpp"

namespace strict {
namespace {

using Name = std::array<char, 32>;
using Bytes = std::span<std::byte>;

enum class Kind : std::uint8_t { send, write, read, answer };

struct Header {
    Kind kind;
    Name from;
    std::uint64_t serial;
    fi_rma_iov remote;
    std::uint64_t immediate;
    bool has_immediate;
    bool refused;  // of an answer
};

struct Packet {
    Header header{};
    std::vector<std::byte> data;
};

struct Posted {
    Kind kind = Kind::send;
    Name to{};
    Bytes local;
    void* descriptor = nullptr;
    fi_rma_iov remote{};
    void* context = nullptr;
    bool awaits_answer = false;
    std::uint64_t serial = 0;
    std::vector<std::byte> answer;  // what an answer, or an injected send, carries
    bool injected = false;
    bool refused = false;
    std::optional<std::uint64_t> immediate;
};

using Time = std::chrono::steady_clock;
struct Straggler {
    Time::time_point due;
    Name to;
    std::vector<std::byte> packet;
};

struct AddressVector : fid_av {
    std::vector<Name> names;
    std::set<std::size_t> removed;

    std::size_t size() const { return names.size() - removed.size(); }
};

struct Endpoint;
struct Queue : fid_cq {
    std::size_t size = 0;
    int socket = -1;
    Endpoint* endpoint = nullptr;
    std::deque<fi_cq_err_entry> entries;
};

struct Endpoint : fid_ep {
    Domain* domain = nullptr;
    AddressVector* av = nullptr;
    Queue* queue = nullptr;
    bool has_event_queue = false;
    bool owes_post = false;  // it has said that more follow
    Name name{};
    std::mt19937 random{1};
    std::uint64_t serials = 0;
    std::uint64_t latest_sent = 0;
    std::size_t in_send_queue = 0;
    std::vector<Posted> leaving;
    std::map<std::uint64_t, Posted> unanswered;
    std::deque<Straggler> stragglers;
    std::vector<Packet> arrived;
    std::deque<Posted> receives;
    std::vector<std::byte> buffer = std::vector<std::byte>(sizeof(Header) + 100'000);
};

sockaddr_un socket_address(const Name& name) {
    sockaddr_un address{AF_UNIX, {}};
    std::ranges::copy(name, &address.sun_path[1]);
    return address;
}

constexpr unsigned char scribble = 0xa5;

std::span<unsigned char> providers_part(void* context) {
    std::size_t bytes = (rules().mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
    if ((rules().mode & FI_CONTEXT2) != 0) bytes = sizeof(fi_context2);
    return {static_cast<unsigned char*>(context), bytes};
}

void complete(Endpoint& self, const Posted& posted, std::size_t bytes, std::uint64_t flags,
              int error = 0) {
    require(std::ranges::all_of(providers_part(posted.context),
                                [](auto byte) { return byte == scribble; }),
            "a context is the provider's until its completion");
    require(self.queue->entries.size() < self.queue->size, "the completion queue does not overrun");
    fi_cq_err_entry& entry = self.queue->entries.emplace_back();
    entry.op_context = posted.context;
    entry.flags = flags;
    entry.len = bytes;
    entry.err = error;
}

std::uint64_t local_access(Kind kind) {
    if (kind == Kind::send) return FI_SEND;
    return kind == Kind::write ? FI_WRITE : FI_READ;
}

void finish(Endpoint& self, const Posted& posted, int error = 0) {
    if (posted.kind == Kind::answer) return;
    --self.in_send_queue;
    complete(self, posted, 0, local_access(posted.kind), error);
}

std::array<Cut, 2> cuts{};

bool put_on_wire(const Endpoint& self, const Name& to, Bytes packet) {
    const sockaddr_un address = socket_address(to);
    return ::sendto(self.queue->socket, packet.data(), packet.size(), 0,
                    reinterpret_cast<const sockaddr*>(&address), sizeof address) >= 0;
}

// Returns false if it must stay for now.
bool transmit(Endpoint& self, Posted& posted) {
    const Cut cut = posted.kind == Kind::answer ? Cut::none : cuts.at(self.domain->nic);
    if (cut == Cut::delay) return false;
    if (cut == Cut::silence || (cut == Cut::errors && self.random() % 2 == 0)) {
        if (cut == Cut::errors || !posted.awaits_answer)
            finish(self, posted, cut == Cut::errors ? FI_EIO : 0);
        return true;
    }
    Header header{posted.kind,
                  self.name,
                  posted.serial,
                  posted.remote,
                  posted.immediate.value_or(0),
                  posted.immediate.has_value(),
                  posted.refused};
    Bytes data = posted.answer;
    if (!posted.injected && (posted.kind == Kind::send || posted.kind == Kind::write)) {
        data = find_local(*self.domain, posted.descriptor, posted.local, local_access(posted.kind))
                   .subspan(posted.kind == Kind::send ? rules().prefix : 0);
    }
    // Not straight from the buffer, whose padding a sanitizer would object to.
    std::memcpy(self.buffer.data(), &header, sizeof header);
    std::ranges::copy(data, &self.buffer[sizeof header]);
    const Bytes packet = Bytes(self.buffer).first(sizeof header + data.size());
    if (cut == Cut::errors) {
        self.stragglers.push_back({Time::now() + std::chrono::milliseconds(100),
                                   posted.to,
                                   {packet.begin(), packet.end()}});
        finish(self, posted, FI_EIO);
        return true;
    }
    if (!put_on_wire(self, posted.to, packet)) {
        if (errno == EAGAIN) return false;
        finish(self, posted, FI_EHOSTUNREACH);
        return true;
    }
    if (posted.kind != Kind::answer) {
        if (posted.serial < self.latest_sent) ++totals.overtaken;
        self.latest_sent = std::max(self.latest_sent, posted.serial);
    }
    if (posted.awaits_answer) {
        self.unanswered[posted.serial] = posted;
    } else {
        finish(self, posted);
    }
    return true;
}

bool receive(Endpoint& self, const Packet& packet) {
    if (self.receives.empty()) return false;
    const Posted posted = self.receives.front();
    self.receives.pop_front();
    find_local(*self.domain, posted.descriptor, posted.local, FI_RECV);
    require(rules().prefix + packet.data.size() <= posted.local.size(),
            "a message fits its buffer");
    std::ranges::fill(posted.local.first(rules().prefix), std::byte{scribble});
    std::ranges::copy(packet.data, &posted.local[rules().prefix]);
    complete(self, posted, rules().prefix + packet.data.size(), FI_RECV);
    return true;
}

// Under some rules it takes up a receive.
void report_immediate(Endpoint& self, std::uint64_t data) {
    constexpr std::uint64_t flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
    if ((rules().mode & FI_RX_CQ_DATA) != 0) {
        complete(self, self.receives.front(), 0, flags);
        self.receives.pop_front();
    } else {
        self.queue->entries.emplace_back().flags = flags;
    }
    self.queue->entries.back().data = data;
}

// Empty if the NIC refuses.
Bytes admit(const Endpoint& self, const Header& header) {
    const std::vector<Name>& names = self.av->names;
    bool is_known = !rules().target_must_know_initiator;
    require(is_known || std::ranges::count(names, header.from) != 0,
            "a target has the initiator in its address vector");
    for (std::size_t i = 0; i < names.size() && !is_known; ++i)
        is_known = names[i] == header.from && !self.av->removed.contains(i);
    const std::uint64_t access = header.kind == Kind::write ? FI_REMOTE_WRITE : FI_REMOTE_READ;
    return is_known ? find_remote(*self.domain, header.remote, access) : Bytes();
}

bool apply(Endpoint& self, const Packet& packet) {
    const Header& header = packet.header;
    if (header.kind == Kind::send) return receive(self, packet);
    if (header.kind == Kind::answer) {
        const auto waiting = self.unanswered.extract(header.serial);
        if (!waiting) return true;
        const Posted& posted = waiting.mapped();
        const Bytes buffer =
            find_local(*self.domain, posted.descriptor, posted.local, local_access(posted.kind));
        std::ranges::copy(packet.data, buffer.begin());
        finish(self, posted, header.refused ? FI_EACCES : 0);
        return true;
    }
    if (header.has_immediate && self.receives.empty()) return false;
    Posted answer;
    answer.kind = Kind::answer;
    answer.to = header.from;
    answer.serial = header.serial;
    const Bytes memory = admit(self, header);
    if (memory.empty()) {
        answer.refused = true;
        ++totals.refused;
    } else if (header.kind == Kind::write) {
        std::ranges::copy(packet.data, memory.begin());
        if (header.has_immediate) report_immediate(self, header.immediate);
    } else {
        answer.answer.assign(memory.begin(), memory.end());
    }
    self.leaving.push_back(std::move(answer));
    return true;
}

template <typename Item, typename Step>
void do_some(Endpoint& self, std::vector<Item>& items, Step step) {
    std::ranges::shuffle(items, self.random);
    std::erase_if(items, [&](Item& item) { return self.random() % 3 != 0 && step(self, item); });
}

void progress(Endpoint& self) {
    // NOLINTBEGIN(*BlockInCriticalSection): the socket does not block
    for (ssize_t size = 0;
         (size = ::recv(self.queue->socket, self.buffer.data(), self.buffer.size(), 0)) > 0;) {
        Packet& packet = self.arrived.emplace_back();
        std::memcpy(&packet.header, self.buffer.data(), sizeof(Header));
        packet.data.assign(self.buffer.begin() + sizeof(Header), self.buffer.begin() + size);
    }
    // NOLINTEND(*BlockInCriticalSection)
    for (auto& late = self.stragglers; !late.empty() && late[0].due <= Time::now();
         late.pop_front())
        put_on_wire(self, late[0].to, late[0].packet);
    do_some(self, self.arrived, apply);
    do_some(self, self.leaving, transmit);
}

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
    if (self.in_send_queue == send_queue || self.random() % 8 == 0) return -FI_EAGAIN;
    if constexpr (kind != Kind::send) {
        require(request->rma_iov_count == 1, "a transfer has one remote range");
        posted.remote = *request->rma_iov;
        posted.awaits_answer = kind == Kind::read || (flags & FI_DELIVERY_COMPLETE) != 0;
        ++totals.transfers[self.domain->nic];
    }
    if (kind == Kind::send) ++totals.messages;
    if ((flags & FI_INJECT) != 0) {
        require(posted.local.size() <= inject_size, "what is injected is short");
        posted.answer.assign(posted.local.begin(), posted.local.end());
        posted.injected = true;
        ++totals.injected;
    }
    if ((flags & FI_REMOTE_CQ_DATA) != 0) posted.immediate = request->data;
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

void cut(std::size_t nic, Cut how) {
    const std::scoped_lock lock(big_lock);
    cuts.at(nic) = how;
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
    const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *cq = new Queue{
        {{FI_CLASS_CQ, nullptr, &basics}, &operations}, attributes->size, socket, nullptr, {}};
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
            return std::getenv("STRICT_NEEDS_CUDA_CALLS") == nullptr ? 0 : -FI_EOPNOTSUPP;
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
    std::random_device entropy;
    std::snprintf(self->name.data(), self->name.size(), "strict-%08x%08x", entropy(), entropy());
    *ep = self;
    return 0;
}

}  // namespace strict
