#include "rma/wire/links.hpp"

#include <fcntl.h>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::rma {
namespace {

// Beyond this a link is unlikely to be merely full, and each try may start a connection.
constexpr Clock::duration stuck_after = 100ms;
constexpr Clock::duration longest_between_tries = 50ms;
// For last messages to leave, and in case the peer comes back at once.
constexpr unsigned ticks_until_closed = 3;

}  // namespace

void SendQueue::push(const Outgoing& message, recycled::Pool& pool) {
    // More than the answers to all requests that a target admits.
    constexpr std::size_t most_messages = 1024;
    constexpr std::size_t most_bytes = 32 * MiB;
    if (parcels_.size() - first_ == most_messages || bytes_ + message.size() > most_bytes) return;
    Buffer bytes(message.size(), pool);
    message.copy_to(bytes.data());
    bytes_ += bytes.size();
    parcels_.push_back({std::move(bytes),
                        os::Fd(message.file < 0 ? -1 : ::fcntl(message.file, F_DUPFD_CLOEXEC, 3))});
}

void SendQueue::pop() {
    bytes_ -= front().bytes.size();
    parcels_[first_++] = {};
    if (2 * first_ < parcels_.size()) return;
    parcels_.erase(parcels_.begin(),
                   parcels_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
}

Link& Links::open(Endpoint& endpoint, std::size_t rail, const RailInfo& info, ByteView name) {
    const Destination destination = endpoint.resolve(name);
    Link& link = links_[{rail, destination}];
    link.endpoint = &endpoint;
    link.destination = destination;
    link.info = &info;
    link.rail = rail;
    link.unused_ticks = 0;
    ++link.users;
    return link;
}

Post Links::post_again(Link& link, const Outgoing& message) {
    if (now_ < link.next_try) return Post::retry;
    const Post post = hand_over(link, message);
    const Clock::duration stuck = now_ - link.refused_since.value_or(now_);
    if (post != Post::retry) {
        link.refused_since.reset();
    } else if (stuck > stuck_after) {
        link.next_try = now_ + std::min(stuck / 32, longest_between_tries);
    }
    return post;
}

void Links::hold(Link& link, const Outgoing& message) {
    if (link.queue.empty()) backed_up_.push_back(link);
    link.queue.push(message, pool_);
}

bool Links::retry() {
    bool moved = false;
    for (Link& link : backed_up_) {
        for (; !link.queue.empty(); link.queue.pop(), moved = true) {
            const auto& [bytes, file] = link.queue.front();
            const Outgoing message{.head = bytes.view(), .payload = {}, .file = file.get()};
            if (post_to(link, message) == Post::retry) break;
        }
        if (link.queue.empty()) backed_up_.remove(link);
    }
    return moved;
}

bool Links::is_sending() const {
    for (const Link& link : backed_up_) {  // NOLINT(*-anyofallof): a List is no range
        if (now_ - link.refused_since.value_or(now_) <= stuck_after) return true;
    }
    return false;
}

void Links::note_ack(Link& link, std::uint64_t cookie, std::uint64_t request) {
    Ack& ack = link.ack;
    if (ack.applied != 0) {
        if (ack.cookie == cookie && request - ack.first < widest_window) {
            ack.applied |= 1U << (request - ack.first);
            return;
        }
        send_ack(link);
    }
    ack = {cookie, request, 1};
}

void Links::owe_ack(Link& link, std::uint64_t cookie, std::uint64_t request) {
    note_ack(link, cookie, request);
    if (owing_.empty()) owing_since_ = now_;
    if (!owing_.contains(link)) owing_.push_back(link);
}

void Links::send_noted_acks() {
    for (auto& [name, link] : links_) {
        if (link.ack.applied != 0) send_ack(link);
    }
}

void Links::on_lost(std::size_t rail, Destination destination, std::string_view why) {
    if (const auto found = links_.find({rail, destination}); found != links_.end())
        lose(found->second, why);
}

void Links::lose(Link& link, std::string_view why) {
    if (link.error.empty()) lost_.push_back(&link);
    link.error = why.empty() ? "the rail has failed" : why;
}

std::vector<std::pair<Link*, std::string>> Links::take_lost() {
    std::vector<std::pair<Link*, std::string>> lost;
    for (Link* link : std::exchange(lost_, {}))
        lost.emplace_back(link, std::exchange(link->error, {}));
    return lost;
}

void Links::tick() {
    send_noted_acks();
    for (auto entry = links_.begin(); entry != links_.end();) {
        Link& link = entry->second;
        if (link.users != 0 || !link.error.empty() || ++link.unused_ticks < ticks_until_closed) {
            ++entry;
            continue;
        }
        if (!link.queue.empty()) backed_up_.remove(link);
        link.endpoint->release(link.destination);
        entry = links_.erase(entry);
    }
}

}  // namespace farside::rma
