#include "transport/shm/local_rail.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/uio.h>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::shm {
namespace {

constexpr int source_bits = 2;
constexpr const char* gone = "its process has ended, or closed its engine";

}  // namespace

LocalRail::LocalRail()
    : epoll_(os::Fd::adopt(::epoll_create1(EPOLL_CLOEXEC), "create an epoll")),
      listener_(os::Listener::open()) {
    watch(listener_.socket.get(), Source::listener, 0);
    info_.address = {"shm", "shm", listener_.name, {}, usual_message};
    info_.latency_ns = 1000;
    info_.megabytes_per_second = 10'000;
    info_.max_transfer = GiB;
    info_.queue_depth = 1;
    info_.within_host = true;
}

std::unique_ptr<RailMemory> LocalRail::register_memory(os::Bytes range,
                                                       const RegionOptions& /*options*/,
                                                       bool /*writable*/) {
    auto memory = std::make_unique<RailMemory>();
    memory->base = os::start_of(range);
    return memory;
}

Destination LocalRail::resolve(ByteView endpoint) {
    const auto [entry, added] =
        destinations_.try_emplace({endpoint.begin(), endpoint.end()}, last_destination_ + 1);
    if (added) outgoing_[++last_destination_].name = entry->first;
    return entry->second;
}

LocalRail::Outgoing& LocalRail::outgoing(Destination destination) {
    const auto found = outgoing_.find(destination);
    if (found == outgoing_.end()) throw Error(Fault::unreachable, gone);
    return found->second;
}

bool LocalRail::connect(Destination destination) {
    Outgoing& to = outgoing(destination);
    if (to.socket) return true;
    to.socket = os::connect_to(to.name);
    if (!to.socket) return false;
    to.process = os::credentials_of_peer(to.socket.get()).pid;
    to.process_ended = os::watch_process(to.process);
    watch(to.socket.get(), Source::outgoing, destination);
    // Its children may keep the socket open.
    if (to.process_ended) watch(to.process_ended.get(), Source::outgoing, destination);
    return true;
}

bool LocalRail::send(Destination destination, Parts message, int file) {
    if (!connect(destination)) return false;
    const os::Sent sent = os::try_send_message(outgoing(destination).socket.get(), joined(message),
                                               {&file, file < 0 ? 0U : 1U});
    if (sent == os::Sent::never) throw Error(Fault::unreachable, gone);
    return sent == os::Sent::yes;
}

Post LocalRail::transfer(Destination destination, const Transfer& transfer) {
    const Outgoing& to = outgoing(destination);
    if (to.process == 0) return Post::forbidden;  // it is in another PID namespace
    // Its number may have gone to a stranger.
    std::array<pollfd, 2> ended{{{to.socket.get(), 0, 0}, {to.process_ended.get(), POLLIN, 0}}};
    if (::poll(ended.data(), ended.size(), 0) > 0) throw Error(Fault::unreachable, gone);

    const iovec local{transfer.local.data(), transfer.local.size()};
    const iovec remote{reinterpret_cast<void*>(transfer.address), transfer.local.size()};
    const ssize_t moved = (transfer.write ? ::process_vm_writev : ::process_vm_readv)(
        to.process, &local, 1, &remote, 1, 0);
    if (moved == std::ssize(transfer.local)) return Post::done;
    if (moved < 0 && errno == ESRCH) throw Error(Fault::unreachable, gone);
    // The kernel also refuses some memory that loads and stores can reach.
    return Post::forbidden;
}

bool LocalRail::poll(RailEvents& events) {
    std::array<epoll_event, 32> ready{};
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

void LocalRail::watch(int socket, Source source, std::uint64_t id) const {
    epoll_event event{EPOLLIN, {.u64 = id << source_bits | static_cast<std::uint64_t>(source)}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0)
        throw_errno("watch a socket");
}

// Closing is not enough while a forked child has a copy.
void LocalRail::unwatch(int socket) const {
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

void LocalRail::accept() {
    while (os::Fd connection = listener_.accept()) {
        const int socket = connection.get();
        watch(socket, Source::incoming, static_cast<std::uint64_t>(socket));
        incoming_[socket] = std::move(connection);
    }
}

void LocalRail::receive(int socket, RailEvents& events) {
    constexpr int fair_share = 16;
    for (int i = 0; i < fair_share; ++i) {
        std::optional<os::Received> received = os::try_receive_message(socket, buffer_);
        if (!received) return;
        if (received->bytes == 0 || received->bytes > buffer_.size()) {
            unwatch(socket);
            incoming_.erase(socket);
            return;
        }
        events.on_message(
            *this, std::span(buffer_).first(received->bytes),
            received->descriptors.empty() ? os::Fd() : std::move(received->descriptors[0]));
    }
}

void LocalRail::lose(Destination destination, RailEvents& events) {
    if (!outgoing_.contains(destination)) return;
    const Outgoing& to = outgoing(destination);
    unwatch(to.socket.get());
    unwatch(to.process_ended.get());
    destinations_.erase(to.name);
    outgoing_.erase(destination);
    events.on_lost(*this, destination, gone);
}

}  // namespace farside::shm
