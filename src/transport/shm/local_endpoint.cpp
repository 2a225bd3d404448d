#include "transport/shm/local_endpoint.hpp"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "transport/shm/cross_memory.hpp"

namespace farside::shm {
namespace {

constexpr int source_bits = 2;
constexpr const char* gone =
    "its process has ended, closed its engine, or run out of file descriptors";

os::Fd spare_descriptor(const os::Fd& any) {
    return os::Fd(::fcntl(any.get(), F_DUPFD_CLOEXEC, 3));
}

}  // namespace

LocalDomain::LocalDomain() : first_(std::make_unique<LocalEndpoint>()) {
    info_.address = {"shm", "shm", first_->name(), {}, usual_message};
    info_.latency_ns = 1000;
    info_.megabytes_per_second = 10'000;
    info_.max_transfer = GiB;
    info_.queue_depth = 1;
    info_.within_host = true;
}

std::unique_ptr<RailMemory> LocalDomain::register_memory(os::Bytes range,
                                                         const RegionOptions& /*options*/,
                                                         bool /*writable*/) {
    auto memory = std::make_unique<RailMemory>();
    memory->base = os::start_of(range);
    return memory;
}

std::unique_ptr<Endpoint> LocalDomain::open_endpoint() {
    return first_ ? std::move(first_) : std::make_unique<LocalEndpoint>();
}

LocalEndpoint::LocalEndpoint()
    : epoll_(os::Fd::adopt(::epoll_create1(EPOLL_CLOEXEC), "create an epoll")),
      listener_(os::Listener::open()),
      spare_(spare_descriptor(epoll_)) {
    watch(listener_.socket.get(), Source::listener, 0);
    name_ = listener_.name;
}

Destination LocalEndpoint::resolve(ByteView name) {
    const auto [entry, added] =
        destinations_.try_emplace({name.begin(), name.end()}, last_destination_ + 1);
    if (added) callees_[++last_destination_].name = entry->first;
    return entry->second;
}

void LocalEndpoint::release(Destination destination) {
    const auto released = callees_.extract(destination);
    if (!released) return;
    const Callee& to = released.mapped();
    unwatch(to.socket.get());
    if (to.process) unwatch(to.process->ended());
    destinations_.erase(to.name);
}

LocalEndpoint::Callee& LocalEndpoint::callee(Destination destination) {
    const auto found = callees_.find(destination);
    if (found == callees_.end()) throw Error(Fault::unreachable, gone);
    return found->second;
}

bool LocalEndpoint::connect(Destination destination) {
    Callee& to = callee(destination);
    if (to.socket) return true;
    to.socket = os::connect_to(to.name);
    if (!to.socket) return false;
    watch(to.socket.get(), Source::outgoing, destination);
    if (const pid_t process = os::credentials_of_peer(to.socket.get()).pid; process != 0) {
        to.process = std::make_shared<CrossMemory>(process);
        // Its children may keep the socket open.
        if (to.process->ended() >= 0) watch(to.process->ended(), Source::outgoing, destination);
    }
    return true;
}

Post LocalEndpoint::send(Destination destination, const Outgoing& message) {
    if (!connect(destination)) return Post::retry;
    if (message.size() > sent_.size()) throw Error("a message is too long for the shm rail");
    message.copy_to(sent_.data());
    const os::Sent sent =
        os::try_send_message(callee(destination).socket.get(), {sent_.data(), message.size()},
                             {&message.file, message.file < 0 ? 0U : 1U});
    if (sent == os::Sent::never) throw Error(Fault::unreachable, gone);
    return sent == os::Sent::yes ? Post::done : Post::retry;
}

std::shared_ptr<CrossMemory> LocalEndpoint::cross_memory(Destination destination) {
    const auto found = callees_.find(destination);
    return found == callees_.end() ? nullptr : found->second.process;
}

bool LocalEndpoint::poll(EndpointEvents& events) {
    std::array<epoll_event, 32> ready;  // NOLINT(*-member-init): the kernel fills them
    const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) {
        const std::uint64_t tag = ready.at(static_cast<std::size_t>(i)).data.u64;
        const std::uint64_t id = tag >> source_bits;
        switch (static_cast<Source>(tag - (id << source_bits))) {
            case Source::listener:
                accept();
                break;
            case Source::incoming:
                receive(static_cast<int>(id), events);
                break;
            case Source::outgoing:
                lose(id, events);
        }
    }
    return count > 0;
}

void LocalEndpoint::watch(int socket, Source source, std::uint64_t id) const {
    epoll_event event{EPOLLIN, {.u64 = id << source_bits | static_cast<std::uint64_t>(source)}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0)
        throw_errno("watch a socket");
}

// Closing is not enough while a forked child has a copy.
void LocalEndpoint::unwatch(int socket) const {
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

void LocalEndpoint::accept() {
    try {
        while (os::Fd connection = listener_.accept()) {
            const int socket = connection.get();
            watch(socket, Source::incoming, static_cast<std::uint64_t>(socket));
            incoming_[socket] = std::move(connection);
        }
    } catch (const Error&) {
        // A caller that stayed in the queue would wait, and keep us awake.
        spare_ = {};
        listener_.accept();
        spare_ = spare_descriptor(epoll_);
        throw;
    }
}

void LocalEndpoint::receive(int socket, EndpointEvents& events) {
    constexpr int fair_share = 16;
    for (int i = 0; i < fair_share; ++i) {
        std::optional<os::Received> received = os::try_receive_message(socket, received_);
        if (!received) return;
        if (received->bytes == 0 || received->bytes > received_.size()) {
            unwatch(socket);
            incoming_.erase(socket);
            return;
        }
        events.deliver(std::span(received_).first(received->bytes),
                       received->descriptors.empty() ? -1 : received->descriptors[0].get());
    }
}

void LocalEndpoint::lose(Destination destination, EndpointEvents& events) {
    if (!callees_.contains(destination)) return;
    if (const auto process = cross_memory(destination)) process->on_ended();
    release(destination);
    events.on_lost(destination, gone);
}

}  // namespace farside::shm
